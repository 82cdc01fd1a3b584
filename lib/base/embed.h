/* Files that are built into the library. */
#ifndef PL_EMBED_H
#define PL_EMBED_H

/* Defines `symbol` as the file's text. The path is from the project's root, and the Makefile must name the dependency.
 */
#define PL_EMBED(symbol, path)                                                                \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char symbol[] __attribute__((visibility("hidden")));

#endif
