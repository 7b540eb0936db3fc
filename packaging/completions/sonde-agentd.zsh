#compdef sonde-agentd
# The candidates come from the program's own help.

if ((CURRENT == 2)); then
    compadd -- record stand --daemon --help --version
elif [[ $PREFIX = -* ]]; then
    compadd -- $($words[1] --help | grep -oE -- '--[a-z-]+')
else
    _files
fi
