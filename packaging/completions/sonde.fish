# The candidates come from the program's own table of commands.

function __sonde_complete
    set -l words (commandline -opc)
    set -l token (commandline -ct)
    set -l option (string match -r -- '^--[^=]*=' "$token")
    set -l value (string replace -r -- '^--[^=]*=' '' "$token")
    set -l found ($words[1] --complete $words[2..] "$token" 2>/dev/null)
    switch "$found[1]"
        case :files
            set found (__fish_complete_path "$value")
        case :directories
            set found (__fish_complete_directories "$value")
        case :hosts
            set found (__fish_complete_user_at_hosts)
        case :users
            set found (__fish_complete_users)
        case :commands
            set found (complete -C "$value")
    end
    printf '%s\n' "$option"$found
end

complete -c sonde -f -a '(__sonde_complete)'
