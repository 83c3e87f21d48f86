# Kills every process that has the tag $1 in its variables or arguments, with their descendants and process groups.
# macOS hides the variables of its own programs, so most of those are found by their group.
set +e
stopped=
while
  found=$(ps axeww -o pid= -o ppid= -o pgid= -o command= | awk -v tag="$1" -v stopped="$stopped" '
    BEGIN { count = split(stopped, pids, " "); for (i = 1; i <= count; i++) known[pids[i]] }
    { parent[$1] = $2; group[$1] = $3 }
    index($0, "GILT_TAG=" tag) { tagged[$1] }
    ($1 in known) && $3 > 1 { groups[$3] }
    END {
      for (pid in parent)
        if (!(pid in known) && ((pid in tagged) || (parent[pid] in known) || (group[pid] in groups))) printf "%s ", pid
    }')
  [ -n "$found" ]
do
  # A stopped process cannot fork while the rest are being found.
  kill -STOP $found 2>/dev/null
  stopped=$stopped$found
done
kill -KILL $stopped 2>/dev/null
exit 0
