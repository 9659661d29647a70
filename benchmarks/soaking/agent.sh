# The agent of `run --tasks`. Each line that it logs proves that it was still running.

launch=$$-$(date +%s)

work() {
    printf 'working\t%s\t%s\n' "$BULMA_TASK" "$launch" >>"$SOAK_LOG"
}

bus() {
    "$SOAK_PYTHON" -m bulma_bus "$@"
}

work
# Some leave a process behind, which has to be ended before the task's next launch.
if [ $(($$ % 3)) = 0 ]; then
    while work; do sleep 0.05; done &
fi
sleep 0.1

# An earlier agent may have been killed inside git.
for name in index HEAD "refs/heads/bulma/$BULMA_TASK"; do
    rm -f "$(git rev-parse --git-path "$name.lock")"
done
git -c user.name=bench -c user.email=bench@example.com commit --quiet --allow-empty --message=Work || exit
work

case $BULMA_GRAPH:$(($$ % 10)) in
*:0) exit 1 ;;
fix:*) bus finish fix FIXED ;;
:1) bus task block "$BULMA_TASK" --reason 'Which way?' ;;
:2 | :3) bus task done "$BULMA_TASK" ;;
esac
work
