#compdef profctl
# Completion for profctl(1) in zsh. profctl itself says what fits.

local -a arguments lines candidates
local line

arguments=("${(@Q)words[2,CURRENT-1]}")
compset -P 1 '--[^=]##=' && arguments+=("${IPREFIX%=}")
lines=("${(@f)$(${(Q)~words[1]} __complete "${arguments[@]}" "${(Q)PREFIX}" 2>/dev/null)}")

case $lines[1] in
words)
    for line in "${(@)lines[2,-1]}"; do
        line=${${line//\\/\\\\}//:/\\:}
        candidates+=("${line/$'\t'/:}")
    done
    _describe -t values value candidates
    ;;
files) _files ;;
directories) _files -/ ;;
command\ *)
    shift ${lines[1]#* } words
    ((CURRENT -= ${lines[1]#* }))
    _normal
    ;;
*) return 1 ;;
esac
