# Bash completion for Pleat's tools, installed under the name of each. It asks the tool's own --help.

_pleat() {
    local tool=$1 word=$2 before=$3 commands help
    help=$("$tool" --help 2>/dev/null) || return
    commands=$(sed -n '/^Examples:/q; s/^  \([a-z]\+\)  .*/\1/p' <<<"$help")
    COMPREPLY=()
    if [[ $commands && $COMP_CWORD == 1 && $word != -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
        return
    fi
    if grep -qxF -- "${COMP_WORDS[1]:--}" <<<"$commands"; then
        help=$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null)
    fi
    if [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$(sed -nE 's/^ +(-., )?(--[a-z0-9-]+).*/\2/p' <<<"$help")" -- "$word")
    elif [[ $before == -m || $before == --model ]]; then
        local models=("${BASH_SOURCE[0]%/*}"/../../pleat/*.pleat)
        mapfile -t COMPREPLY < <(compgen -W "$(basename -s .pleat "${models[@]}")" -- "$word")
    fi
}

complete -o default -F _pleat "${BASH_SOURCE[0]##*/}"
