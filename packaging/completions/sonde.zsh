#compdef sonde
# The candidates come from the program's own table of commands.

local -a lines
lines=(${(f)"$(${(Q)~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
compset -P 1 '--*='
case $lines[1] in
:files) _files ;;
:directories) _files -/ ;;
:hosts) compset -P '*@'; _hosts ;;
:users) _users ;;
:commands) if [[ $PREFIX = */* ]]; then _files; else _command_names -e; fi ;;
*) lines=("${(@)lines/$'\t'/:}") && _describe sonde lines ;;
esac
