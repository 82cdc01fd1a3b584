# Seeded random trees, and a TreeLSTM to run on them.

# random_trees SEED COUNT: labelled binary trees of 1 to 24 leaves over a few words, so that subtrees repeat.
random_trees() {
    awk -v seed="$1" -v count="$2" '
        function next_number(n) { seed = (seed * 1103 + 12345) % 65536; return int(seed / 16) % n }
        function tree(leaves,    left, label) {
            label = next_number(5)
            if (leaves == 1) return "(" label " w" next_number(12) ")"
            left = 1 + next_number(leaves - 1)
            return "(" label " " tree(left) " " tree(leaves - left) ")"
        }
        BEGIN { while (count--) print tree(1 + next_number(24)) }'
}

# start_treelstm COUNT OPTION...: makes trees.h5 and start.h5. The sizes are odd, and large enough that products are
# hoisted, shared and divided among threads.
start_treelstm() {
    random_trees 1 "$1" | parse-to-trace -m treelstm -D H=67 -D E=19 "${@:2}" -o trees.h5
    checkpoint init --seed 1 trees.h5 -o start.h5
}
