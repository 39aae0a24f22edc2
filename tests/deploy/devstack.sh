# shellcheck shell=bash disable=SC2034
# Stands in for DevStack: devstack.sh NODE_DIRECTORY stack|unstack|clean
#
# It reads NODE_DIRECTORY/localrc, and runs the plugin's phases in DevStack's order. Each function
# takes the arguments of DevStack's own. Those that would change the machine are only noted, in
# NODE_DIRECTORY/calls, but Billet is really installed and its database really made.
# A function or variable that is not defined here ends the run.
set -o errexit -o nounset

NODE=$1
DEST=$NODE
DATA_DIR=$NODE/data
STACK_USER=$(id -un)
LOCAL_HOSTNAME=${NODE##*/}
DISABLED_SERVICES=
REGION_NAME=RegionOne
SERVICE_TIMEOUT=120
SERVICE_PASSWORD=secret
SERVICE_DOMAIN_NAME=Default
SERVICE_PROJECT_NAME=service
SSL_BUNDLE_FILE=$DATA_DIR/ca-bundle.pem
KEYSTONE_SERVICE_URI=http://127.0.0.1:1/identity
VIRT_DRIVER=libvirt
TOP_DIR=$NODE
DEVSTACK_VENV=$TEST_VENV
REQUIREMENTS_DIR=$NODE/requirements
USE_CINDER_FOR_GLANCE=False
NOVA_CONF=$NODE/nova.conf
CINDER_CONF=$NODE/cinder.conf
CINDER_ENABLED_BACKENDS=lvm:lvmdriver-1
VOLUME_GROUP_NAME=stack-volumes
DEFAULT_VOLUME_GROUP_NAME=stack-volumes-default
BILLET_CONF_DIR=$NODE/etc
BILLET_LINK_DIR=$NODE/bin

for name in echo_summary install_package create_service_user \
    init_default_lvm_volume_group clean_lvm_volume_group configure_placement_nova_compute; do
    eval "function $name { echo $name \"\$@\" >> \"\$NODE/calls\"; }"
done

function die { echo "died at line $*"; exit 1; }
function enable_plugin { BILLET_DIR=$2; }
function get_python_exec_prefix { echo "$DEVSTACK_VENV/bin"; }
function get_transport_url { echo "$TEST_TRANSPORT_URL"; }
function database_connection_url { echo "$BASE_SQL_CONN/$1?charset=utf8&plugin=dbcounter"; }
function iniset_rpc_backend { iniset "$2" "${3:-DEFAULT}" transport_url "$TEST_TRANSPORT_URL"; }
# oslo.config merges sections that are repeated.
function iniset { printf '[%s]\n%s = %s\n' "$2" "$3" "$4" >> "$1"; }

function pip_install {
    echo pip_install "$@" >> "$NODE/calls"
    if [[ $OFFLINE != True ]]; then
        "$DEVSTACK_VENV/bin/pip" install -c "$REQUIREMENTS_DIR/upper-constraints.txt" "$@"
    fi
}

function recreate_database {
    echo recreate_database "$@" >> "$NODE/calls"
    if [[ -n $TEST_SQL_CLIENT ]]; then
        $TEST_SQL_CLIENT -e "DROP DATABASE IF EXISTS $1; CREATE DATABASE $1 CHARACTER SET utf8"
    fi
}

# merge_config_file LOCAL_CONF PHASE FILE, where FILE is as the section's heading spells it.
function merge_config_file {
    if [[ -r $1 ]]; then
        awk -v heading="[[$2|$3]]" '/^\[\[/ { inside = $0 == heading; next } inside' "$1" \
            >> "$(eval echo "$3")"
    fi
}

# With USE_CINDER_FOR_GLANCE, an upload makes a volume. This asks what Cinder's driver would.
function upload_image {
    if [[ $USE_CINDER_FOR_GLANCE == True ]]; then
        "$DEVSTACK_VENV/bin/billet" --config-file "$BILLET_CONF" claim list --timeout 30
        cp "$BILLET_CONF" "$NODE/billet.conf.at-upload"
    fi
}

function trueorfalse {
    case ${!2:-} in
        1 | [Tt]rue | [Yy]es) echo True ;;
        0 | [Ff]alse | [Nn]o) echo False ;;
        *) echo "$1" ;;
    esac
}

function is_service_enabled {
    local name
    for name; do
        case $name in
            keystone) name=key ;;
            placement) name=placement-api ;;
        esac
        if [[ ,$ENABLED_SERVICES, == *,$name,* && ,$DISABLED_SERVICES, != *,$name,* ]]; then
            return 0
        fi
    done
    return 1
}
function enable_service { local IFS=,; ENABLED_SERVICES+=",$*"; }
function disable_service { local IFS=,; DISABLED_SERVICES+=",$*"; }

# As with systemctl start, a service that is running is left alone.
function run_process {
    if is_service_enabled "$1" && [[ ! -e $NODE/$1.pid ]]; then
        [[ $2 == /* && $2 != *sudo* ]] || die $LINENO "DevStack refuses this command: $2"
        $2 >> "$NODE/$1.log" 2>&1 &
        echo $! > "$NODE/$1.pid"
    fi
}

function stop_process {
    local pid
    if is_service_enabled "$1" && [[ -e $NODE/$1.pid ]]; then
        pid=$(< "$NODE/$1.pid")
        kill "$pid"
        while grep -qs '^State:\s*[^Z[:space:]]' "/proc/$pid/status"; do sleep 0.1; done
        rm "$NODE/$1.pid"
    fi
}

function test_with_retry {
    timeout --foreground "$3" sh -c "until $1; do sleep 1; done" || die $LINENO "$2"
}

# shellcheck disable=SC1090,SC1091
{
    function phase { source "$BILLET_DIR/devstack/plugin.sh" "$@"; }
    source "$NODE/localrc"
    for name in mysql postgresql; do
        if is_service_enabled $name; then DATABASE_TYPE=$name; fi
    done
    source "$BILLET_DIR/devstack/settings"
}
case $2 in
    configure | stack)
        phase stack pre-install
        phase stack install
        phase stack post-config
        ;;&
    stack)
        upload_image
        phase stack extra
        phase stack test-config
        ;;
    unstack | clean) phase unstack ;;&
    clean) phase clean ;;
esac
for name in billet-sch billet-vol billet-bm billet-web n-sch; do
    if is_service_enabled $name; then echo $name; fi
done > "$NODE/enabled"
