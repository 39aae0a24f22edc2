# shellcheck shell=bash
# DevStack sources this once for each phase.
#
# No phase is skipped for want of an enabled service: a controller that runs none of Billet's still
# makes the database and the user that its subnodes need.

# shellcheck source=devstack/lib/billet
source "$BILLET_DIR/devstack/lib/billet"

case "$1 ${2:-}" in
    "stack pre-install")
        preinstall_billet
        ;;
    "stack install")
        echo_summary "Installing Billet"
        install_billet
        ;;
    "stack post-config")
        echo_summary "Configuring Billet"
        init_billet
        configure_billet
        start_billet_for_glance
        ;;
    "stack extra")
        echo_summary "Starting Billet"
        start_billet
        ;;
    "unstack "*)
        stop_billet
        ;;
    "clean "*)
        cleanup_billet
        ;;
esac
