# shellcheck shell=bash
# The candidates come from the program's own table of commands.

_sonde() {
    local cur prev words cword split word kind
    _init_completion -s -n :@ || return
    local -a before=("${words[@]:1:cword-1}")
    [[ $split = true ]] && before+=("$prev")
    while IFS=$'\t' read -r word _; do
        case $word in
        :*) kind=$word ;;
        "$cur"*) COMPREPLY+=("$word") ;;
        esac
    done < <("${1/#\~\//$HOME/}" --complete "${before[@]}" "$cur" 2>/dev/null)
    case ${kind-} in
    :files) _filedir ;;
    :directories) _filedir -d ;;
    :hosts) _known_hosts_real -a -- "$cur" ;;
    :users) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
    :commands) compopt -o filenames && mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
    esac
}

complete -F _sonde sonde
