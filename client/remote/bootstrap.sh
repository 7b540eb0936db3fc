# shellcheck shell=sh
# Finds or makes the agent's private directory, puts the agent in it, and becomes the agent.
# bootstrap.c sends this to a shell on the target, followed by a call of sonde_start.
#
# It speaks in lines of "TOKEN: WORD TEXT" on descriptor 3. A launched command inherits whatever
# this shell changes, so all the work is done in a subshell. Comments are stripped by the line.

sonde_say() {
    printf '\n%s: %s\n' "$token" "$*" >&3
}

sonde_refuse() {
    refusals="${refusals:+$refusals, }$*"
    return 1
}

# Succeeds if only this user and root can change what the physical path $1 names. Sets $mode and
# $owner to those of $1, which sorts last.
sonde_guarded() {
    path=$1
    set -- /
    while [ "$path" ]; do
        set -- "$@" "$path"
        path=${path%/*}
    done
    listing=$(ls -ldn "$@" 2>&1) || sonde_refuse "$2 cannot be examined" || return
    while read -r mode _ owner rest; do
        case $owner in
        0 | "$uid" | "$unmapped") ;;
        *) sonde_refuse "/${rest#*/} belongs to user $owner" || return ;;
        esac
        case $mode in
        l*) sonde_refuse "/${rest#*/} is a symbolic link" || return ;;
        d????????[tT]*) ;;
        ?????w* | ????????w*) sonde_refuse "/${rest#*/} is writable by others" || return ;;
        esac
        last="$mode $owner"
    done <<END
$listing
END
    mode=${last% *} owner=${last#* }
}

# Sets $directory to a private one under $1.
sonde_enter() {
    [ "$1" ] || return
    cd -P -- "$1" 2>/dev/null || sonde_refuse "$1 cannot be entered" || return
    directory=${PWD%/}/.sonde-$uid
    case $seen in *"<$directory>"*) return 1 ;; esac
    seen="$seen<$directory>"
    [ -d "$directory" ] || why=$(mkdir -m 700 "$directory" 2>&1) || [ -d "$directory" ] ||
        sonde_refuse "$PWD cannot be written (${why##*: })" || return
    sonde_guarded "$directory" || return
    case "$mode $owner" in
    drwx--[-S]---*" $uid") ;;
    *) sonde_refuse "$directory is not private" ;;
    esac
}

# An empty or truncated file can succeed as a script, so it is the answer that counts.
sonde_intact() {
    why=$({
        # shellcheck disable=SC3045
        ulimit -c 0
        exec "$1" verify "$hash" "$directory"
    } 2>&1 </dev/null)
    [ "$why" = intact ]
}

# Finds out what it can before megabytes travel for nothing.
sonde_has_room() {
    why=$({ echo '#!/bin/sh' >"$part" && chmod 700 "$part"; } 2>&1) ||
        sonde_refuse "$directory cannot be written (${why##*: })" || return
    "$part" 2>/dev/null </dev/null || sonde_refuse "$directory does not allow programs (noexec)" ||
        return
    free=$(df -Pk "$directory" 2>/dev/null | { read -r _ && read -r _ all _ free _ &&
        [ "$all" -gt 0 ] && echo "$free"; } 2>/dev/null)
    [ "${free:-$size}" -gt $((size / 1024)) ] || sonde_refuse "$directory is full"
}

# Takes every byte off the stream, even if they cannot be stored.
sonde_receive() {
    set -- head -c "$size"
    head -c 1 </dev/null 2>/dev/null || set -- dd bs=1 count="$size"
    sonde_say send "$machine"
    why=$("$@" 2>/dev/null | { cat >"$part" || { cat >/dev/null && false; }; } 2>&1) ||
        sonde_refuse "$directory cannot be written (${why##*: })" || return
    sonde_intact "$part" && return
    case $why in
    *denied* | *permitted*) sonde_refuse "$directory does not allow programs (${why##*: })" ;;
    *) sonde_refuse "the agent in $directory did not pass its check (${why##*: })" ;;
    esac
}

sonde_install() {
    agent=$directory/agent-$hash
    [ -f "$agent" ] && sonde_intact "$agent" && return
    find "$directory" -type f \( -name 'agent-*' -mtime +6 -o -name 'part-*' -mtime +0 \) \
        -exec rm -f {} \; 2>/dev/null
    # shellcheck disable=SC2012
    (cd "$directory" && ls -t agent-* | sed 1,3d | xargs rm -f) 2>/dev/null </dev/null
    part=$directory/part-$token
    trap 'rm -f "$part"; exit 1' HUP PIPE TERM
    sonde_has_room && sonde_receive && mv -f "$part" "$agent" && return
    rm -f "$part"
    return 1
}

sonde_adopt() {
    agent=$1
    [ -f "$agent" ] && [ -x "$agent" ] || sonde_refuse "$agent is not a program there" || return
    [ -z "$raised" ] || { agent=$(readlink -f "$agent") && sonde_guarded "$agent"; }
}

# Succeeds at the first private directory for which the command "$@" does.
sonde_search() {
    seen=
    for parent in "${TMPDIR-}" /tmp /var/tmp "${HOME-}" "${XDG_RUNTIME_DIR-}" /dev/shm; do
        sonde_enter "$parent" && "$@" && return
    done
    return 1
}

sonde_choose() {
    if [ "$installed" ]; then
        case $installed in /*) ;; *) installed=$PWD/$installed ;; esac
        sonde_adopt "$installed" && sonde_search true && return
        sonde_say failed "cannot use --agent-path: $refusals"
        return 1
    fi
    hash=
    { read -r machine </proc/sys/kernel/arch; } 2>/dev/null || machine=$(uname -m)
    while [ $# -gt 0 ]; do
        [ "$1" = "$machine" ] && hash=$2 size=$3
        shift 3
    done
    [ "$hash" ] && sonde_search sonde_install && return
    [ "$hash" ] || refusals="this build of Sonde has no agent for $machine"
    [ -e /run/fapolicyd.pid ] && refusals="$refusals, and fapolicyd is running"
    [ "$(cat /sys/fs/selinux/enforce 2>/dev/null)" = 1 ] &&
        refusals="$refusals, and SELinux is enforcing"
    cause=$refusals
    if packaged=$(command -v sonde-agentd) && sonde_adopt "$packaged" && sonde_search true; then
        sonde_say notice "using the installed $agent, since $cause"
        return
    fi
    sonde_say failed "cannot put the agent in place: $cause; set TMPDIR there to a directory" \
        "that will do, or install sonde-agentd there and give --agent-path"
    return 1
}

# Prints the agent's command line, quoted for eval.
sonde_place() (
    token=$1 installed=$2 raised=$3 refusals='' unmapped=''
    shift 3
    export LC_ALL=C PATH="/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:$PATH"
    unset CDPATH QUOTING_STYLE
    umask 077
    # Each program that is started costs as much as a hundred samples.
    while read -r key _ uid _ && [ "$key" != Uid: ]; do :; done 2>/dev/null </proc/self/status
    [ "${key-}" = Uid: ] || uid=$(id -u)
    # In a user namespace, the real root's files appear to belong to the overflow user.
    { read -r _ _ count </proc/self/uid_map; } 2>/dev/null && [ "$count" != 4294967295 ] &&
        unmapped=65534
    sonde_choose "$@" || exit
    for word in "$agent" serve "$directory"; do
        case $word in *\'*) word=$(printf %s "$word" | sed "s/'/'\\\\''/g") ;; esac
        printf "'%s' " "$word"
    done
    [ "$raised" ] && [ "$uid" = 0 ] && echo --login-pid "$raised"
    sonde_say ready
)

# Both take TOKEN INSTALLED_AGENT LOGIN_PID [MACHINE SHA256 SIZE]...
sonde_prepare() {
    { sonde_command=$(sonde_place "$@"); } 3>&1 || exit
}

sonde_start() {
    sonde_prepare "$@"
    eval "exec $sonde_command"
}
