# Reads "watch PID" and "forget PID" until its input closes, then kills the watched groups and removes $1.
trap '' HUP INT TERM
groups=' '
while read -r verb pid; do
    case $verb in
    watch) groups="$groups$pid " ;;
    forget) groups="${groups%% "$pid" *} ${groups#* "$pid" }" ;;
    esac
done
for pid in $groups; do
    kill -s KILL -- "-$pid" 2>/dev/null
done
# A dying child may still create a file.
rm -rf "$1" 2>/dev/null || { sleep 1 && rm -rf "$1"; }
