# shellcheck shell=bash
# The candidates come from the program's own help.

_sonde_agentd() {
    local known='record stand --daemon --help --version'
    ((COMP_CWORD > 1)) && known=$("$1" --help | grep -oE -- '--[a-z-]+')
    mapfile -t COMPREPLY < <([[ $COMP_CWORD = 1 || $2 = -* ]] && compgen -W "$known" -- "$2")
}

complete -o default -F _sonde_agentd sonde-agentd
