/* What the Graphviz views share. */
#ifndef INSPECT_DOT_H
#define INSPECT_DOT_H

#include "base/text.h"

void inspect_dot_open_graph(pl_bytes *out);
/* Follows a node's name, and leaves its label open. Nodes of one group have one colour. */
void inspect_dot_open_node(pl_bytes *out, int32_t group);
/* Adds `line` to an open label, and empties it. */
void inspect_dot_label_line(pl_bytes *out, pl_bytes *line);

#endif
