#!/usr/bin/env bats
# Every format of graphs gives one record.
load common
load readers

# Two graphs: a path a - b - c with features on its edges, and a lone node.
before_each() {
    mkdir -p tu ogb/raw
    printf '%s\n' 1 1 1 2 >tu/G_graph_indicator.txt
    printf '%s\n' '1, 2' '2, 1' '2, 3' '3, 2' >tu/G_A.txt
    printf '%s\n' 0.5 0.5 2 2 >tu/G_edge_attributes.txt
    printf '%s\n' 1 nan | tee tu/G_graph_labels.txt | sed 's/1/1.0/; s/nan/""/' | gzip >ogb/raw/graph-label.csv.gz
    printf '%s\n' 7 8 7 9 | tee tu/G_node_labels.txt >ogb/raw/node-label.csv
    printf '%s\n' 1,2 3,4 5,6 7,8 | tee tu/G_node_attributes.txt >ogb/raw/node-feat.csv
    printf '%s\n' 3 1 >ogb/raw/num-node-list.csv
    printf '%s\n' 2 0 >ogb/raw/num-edge-list.csv
    printf '%s\n' 0,1 1,2 | gzip >ogb/raw/edge.csv.gz
    printf '%s\n' '"0.5"' 2 >ogb/raw/edge-feat.csv
}

@test "TU, OGB, node-link and PyTorch Geometric give the same records" {
    gives '["1",[0,1,1,2],[1,0,2,1],["7","8","7"],[[1,2],[3,4],[5,6]],[],[[0.5],[0.5],[2],[2]]] [null,[],[],["9"],[[7,8]],[],[]]' \
        '[.label, .sources, .targets, .node_labels, .node_features, .edge_labels, .edge_features]' -f tu tu
    cat >pyg <<'END'
{"x": [[1,2],[3,4],[5,6]], "edge_index": [[0,1,1,2],[1,0,2,1]], "edge_attr": [[0.5],[0.5],[2],[2]], "y": [1], "node_label": [7,8,7]}
{"x": [[7,8]], "edge_index": [[],[]], "y": [[NaN]], "node_label": [9]}
END
    cat >node-link <<'END'
[{"directed": false, "multigraph": false, "graph": {"label": 1.0},
  "nodes": [{"id": "a", "label": 7, "x": [1,2]}, {"id": [0,1], "label": "8", "x": [3,4]}, {"id": 0, "label": 7, "features": [5,6]}],
  "links": [{"source": "a", "target": [0,1], "edge_attr": [0.5]}, {"source": [0,1], "target": 0, "features": 2}]},
 {"nodes": [{"id": 5, "label": 9, "feat": [7,8]}], "edges": []}]
END
    parse-to-trace --dump -f tu tu | jq -c . >expected
    for input in tu ogb ogb/raw pyg node-link; do
        parse-to-trace --dump -f graphs "$input" | jq -c 'del(.nodes[].id)' | cmp - expected
    done
}

@test "node-link: direction, loops, repeated edges, other attributes, and D3's positions" {
    local nodes='"nodes": [{"id": 1700000000000000001}, {"id": 1700000000000000002, "club": "x"}]'
    local link='{"source": 1700000000000000002, "target": 1700000000000000001, "weight": 3}'
    {
        echo "{\"directed\": true, $nodes, \"edges\": [$link, $link]}"
        echo "{\"multigraph\": false, $nodes, \"edges\": [$link, $link]}"
        echo '{"nodes": [{"name": "a"}, {"name": "b", "club": "y"}], "links": [{"source": 1, "target": 1, "weight": 4}]}'
    } >in
    gives '[[1,1],[0,0],"x",3] [[1,0],[0,1],"x",3] [[1],[1],"y",4]' \
        '[.sources, .targets, .nodes[1].club, .nodes[1].edges[0].weight]' -f graphs in
    refuses 'in:1: edge 0: its target, "1", is not among the nodes' graphs \
        '{"nodes": [{"id": 1}], "links": [{"source": 1, "target": "1"}]}'
    refuses 'in:1: two nodes have the id 1' graphs '{"nodes": [{"id": 1}, {"id": 1}], "links": []}'
}

@test "PyTorch Geometric: y of nodes or of tasks, isolated nodes, and sizes that disagree" {
    printf '%s\n' '{"edge_index": [[0],[1]], "y": [4,5]}' '{"edge_index": [[0],[1]], "num_nodes": 3, "y": [[1,NaN]], "z": 1}' >in
    gives '[null,["4","5"],2,null] [["1",null],[],3,1]' '[.label, .node_labels, (.nodes | length), .z]' -f graphs in
    refuses 'edge_index has the node 2, but there are 2' graphs '{"x": [1, 2], "edge_index": [[0], [2]]}'
    refuses 'edge_attr has 2 rows, but there are 1 edges' graphs '{"edge_index": [[0], [1]], "edge_attr": [1, 2]}'
    refuses 'must be transposed' graphs '{"edge_index": [[0, 1], [1, 2], [2, 0]]}'
    survivors '[1,2]' graphs '{"a": 1}\n{"edge_index": []}\n'
}

@test "OGB: labels of several tasks, edges listed both ways, and files that do not match" {
    printf '%s\n' 1.0,,0.0 ,, >ogb/raw/graph-label.csv
    printf '%s\n' 0,1 1,0 >ogb/raw/edge.csv
    gives '[["1",null,"0"],[0,1]] [[null,null,null],[]]' '[.label, .sources]' -f graphs ogb
    echo 0,0 >>ogb/raw/edge.csv
    assert_fails 1 'edge.csv:3: the file has more lines than there are edges' parse-to-trace --dump -f graphs ogb
    echo 0,3 >ogb/raw/edge.csv
    assert_fails 1 'edge.csv:1: its graph has only 3 nodes' parse-to-trace --dump -f graphs ogb
}

@test "TU: a missing label is null however it is spelled" {
    printf '%s\n' NA None '<NA>' -nan >tu/G_node_labels.txt
    gives '[null,null,null] [null]' '[.nodes[].label]' -f tu tu
}

@test "TU: an empty attribute, a decimal comma and a skipped graph are errors" {
    printf '%s\n' 1 1 1 3 >tu/G_graph_indicator.txt
    seq 3 >tu/G_graph_labels.txt
    assert_fails 1 'graph 2 has no nodes' parse-to-trace --dump -f tu tu
    gives '"1" "3"' .label --skip-bad -f tu tu
    for case in '1.0,,|attribute 2 is empty' ',,0.0|attribute 1 is empty' '1,5;2|the decimal mark must be a point'; do
        echo "${case%|*}" >tu/G_node_attributes.txt
        assert_fails 1 "${case#*|}" parse-to-trace --dump -f tu tu
    done
}
