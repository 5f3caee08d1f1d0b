#!/bin/sh
# A discovery script: tells Spark the NVIDIA cards that this worker or executor may use.
cards=$(nvidia-smi --query-gpu=index --format=csv,noheader)
case "${CUDA_VISIBLE_DEVICES:-}" in [0-9]*) cards=$(echo "$CUDA_VISIBLE_DEVICES" | tr , '\n') ;; esac

# Without isolation, every YARN container sees all the cards, and Spark takes the first listed.
# So each executor claims one that no living executor has, and lists that one first.
if [ -n "${CONTAINER_ID:-}" ] && [ "$(echo "$cards" | wc -l)" -gt 1 ]; then
  claims=${TRAJLIB_GPU_CLAIMS:-/tmp/trajlib-gpus-$(id -u)}
  mkdir -p "$claims"
  exec 9>"$claims/lock"
  flock 9
  for card in $cards; do
    owner=$(cat "$claims/$card" 2>/dev/null)
    if [ -z "$owner" ] || [ "$owner" = "$PPID" ] || [ ! -d "/proc/$owner" ]; then
      echo "$PPID" >"$claims/$card"
      cards=$(echo "$card" && echo "$cards" | grep -vx "$card")
      break
    fi
  done
fi
echo "{\"name\": \"gpu\", \"addresses\": [$(echo "$cards" | sed 's/.*/"&"/' | paste -sd, -)]}"
