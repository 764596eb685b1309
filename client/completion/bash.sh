# shellcheck shell=bash
# Completion for profctl(1) in bash. profctl itself says what fits.

_profctl() {
    local program=${1/#\~\//$HOME/} current=$2 words=() lines line word i

    # Unlike readline, profctl does not end a word at a colon or an at sign, which units and sessions can have.
    for ((i = 1; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if ((i > 1)) && [[ $word == [:@] || ${COMP_WORDS[i - 1]} == [:@] ]]; then
            words[-1]+=$word
        else
            words+=("$word")
        fi
    done
    # What readline will leave in place of the word that is being completed.
    local kept=${words[-1]%"$current"}
    [[ $kept != = ]] || kept=

    mapfile -t lines < <("$program" __complete "${words[@]}" 2>/dev/null)
    COMPREPLY=()
    case ${lines[0]-} in
    words)
        for line in "${lines[@]:1}"; do
            line=${line%%$'\t'*}
            printf -v word %q "${line#"$kept"}"
            COMPREPLY+=("${word//\\,/,}")
        done
        ;;
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    command\ *)
        i=${lines[0]#* }
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + COMP_CWORD - ${#words[@]}))
        elif ((i == ${#words[@]})) && [[ $current != */* ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$current")
        else
            compopt -o default
        fi
        ;;
    esac
}

complete -F _profctl profctl
