#!/usr/bin/env bash
# A Node Problem Detector plugin that relays one verdict of metalwake-gpu-health. It runs every few seconds in an image
# without tools, so it uses builtins only.
#
#   read-verdict.sh condition|stale|notice FILE GRACE_SECONDS [gpu-nodes-only]
#
# Exit status: 0 healthy, 1 problem, 2 unknown. Bash's own errors also give 1, hence the trap.
trap 'exit "${answer:-2}"' EXIT
finish() {
  answer=$1
  printf '%s\n' "$2"
  exit
}

has_nvidia_device() {
  for file in /sys/bus/pci/devices/*/vendor; do
    read -r vendor <"$file" && [[ $vendor == 0x10de ]] && return
  done 2>/dev/null
  return 1
}

detector_age() {
  read -r stat <"/proc/$PPID/stat"
  # shellcheck disable=SC2206 # A here-string would need a writable /tmp in older versions of bash.
  fields=(${stat##*) })
  age=$((now - fields[19] / 100))
}

# Why the daemon's container cannot start, where the host's own files show that. Its time is the earliest to say so.
report_fallback() {
  [[ -e $path.fallback ]] && IFS= read -r line <"$path.fallback" || return
  [[ $line =~ ^1\ 1\ ([1-9][0-9]{0,11})\ (.*)$ ]] && ((now >= BASH_REMATCH[1])) && finish 1 "${BASH_REMATCH[2]}"
}

mode=$1 path=$2 grace=$3 scope=$4
read -r now _ </proc/uptime || exit
now=${now%.*}

state=2 expiry=0 message='no verdict from the GPU health daemon'
if [[ -e $path ]]; then
  IFS= read -r line <"$path"
  if [[ $line =~ ^1\ ([012])\ ([1-9][0-9]{0,11})\ (.*)$ ]]; then
    state=${BASH_REMATCH[1]} expiry=${BASH_REMATCH[2]} message=${BASH_REMATCH[3]}
  else
    message='the verdict file is damaged or has a newer format: run site.yml again'
  fi
elif [[ $scope == gpu-nodes-only && ! -e ${path%/*}/GPUUnavailable.fallback ]] && ! has_nvidia_device; then
  finish 0 'no GPU is watched'
fi

case $mode in
  condition)
    ((now >= expiry && state != 1)) && report_fallback
    ((now < expiry || expiry == 0)) && finish "$state" "$message"
    ((state == 1)) && finish 1 "(stale) $message"
    finish 2 'the GPU health daemon has stopped reporting'
    ;;
  stale)
    ((now < expiry)) && finish 0 ''
    report_fallback
    detector_age
    [[ ! -e $path ]] && ((age < grace)) && finish 2 'waiting for the GPU health daemon to start'
    finish 1 'the GPU health daemon is not reporting: look at the metalwake-gpu-health pod on this node'
    ;;
  notice)
    ((now < expiry)) && finish 1 "$message"
    finish 0 ''
    ;;
esac
