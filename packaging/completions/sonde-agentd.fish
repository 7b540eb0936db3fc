# The candidates come from the program's own help.

complete -c sonde-agentd -n __fish_is_first_arg -f -a 'record stand --daemon --help --version'
complete -c sonde-agentd -n 'not __fish_is_first_arg' \
    -a '(sonde-agentd --help | string match -ar -- "--[a-z-]+")'
