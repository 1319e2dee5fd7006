#!/bin/bash
# Stands in for CANN's compiler and packager: `binary`, or `package PROJECT VENDOR SOC...`.
set -eu
: "${FAKE_CANN_SOURCED:?set_env.sh was not sourced}"
python3 -c 'import sys; print("compiling with", sys.executable)'
fault=${FAKE_CANN_FAULT:-}
if [ "$fault" = "$1" ]; then echo "ccec: fatal error in $1"; exit 3; fi
if [ "$1" = binary ] || [ "$fault" = no_installer ]; then exit 0; fi

project=$2 root=$2/build_out/vendors/$3
shift 3
add() { mkdir -p "$(dirname "$root/$1")" && touch "$root/$1"; }
add op_api/lib/libcust_opapi.so
for soc; do
  add "op_impl/ai_core/tbe/config/$soc/aic-$soc-ops-info.json"
  for source in "$project"/op_kernel/*.cpp; do
    kernel=$(basename "$source" .cpp)
    add "op_api/include/aclnn_$kernel.h"
    [ "$fault" = no_kernel ] || add "op_impl/ai_core/tbe/kernel/$soc/$kernel/binary.o"
  done
done
add scripts/uninstall.sh
echo "to=\${1#--install-path=}; cp -r $project/build_out/vendors \$to; chmod 550 \$to/vendors/*/scripts
[ '$fault' != install ]" \
  > "$project/build_out/custom_opp_fake.run"
