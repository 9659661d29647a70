# The command of `lock run`: use.sh RESOURCE ID. Each line that it logs proves that it was still running.

use() {
    printf 'using\t%s\t%s\t%s\n' "$1" "$BULMA_SLOT" "$2" >>"$SOAK_LOG"
}

printf 'ran\t%s\n' "$2" >>"$SOAK_LOG"
# Some leave a process behind, which has to be ended before the slot is passed on.
if [ $(($$ % 4)) = 0 ]; then
    while use "$@"; do sleep 0.05; done 2>/dev/null &
fi
for _ in 1 2 3; do
    use "$@"
    sleep 0.03
done
use "$@"
