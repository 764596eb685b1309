# shellcheck shell=bash
# The daemon under its real units.

NEEDED_CAPABILITIES=cap_dac_read_search,cap_sys_ptrace,cap_syslog,cap_perfmon,cap_bpf,cap_checkpoint_restore

# capabilities_of PID SET
capabilities_of() {
    capsh --decode="$(sed -n "s/^Cap$2:\t//p" "/proc/$1/status")" | cut -d= -f2
}

test_user_gets_whole_stacks_at_paranoid_three() { # SAMPLER
    use_sampler "$1"
    equal "$(<"$SYSCTL/perf_event_paranoid")" 3
    install -o alice -m 700 /usr/bin/spin /home/alice/spin
    check_whole_stacks "$(as alice profctl record -F 99 --format folded -- ./spin 2000)"
}

test_files_of_an_exited_process_are_found_in_home_and_tmp() {
    local dir id pid

    will_change_machine
    pid=$(daemon_pid)
    id=$(as alice profctl start -F 99 --all)
    for dir in /home/alice /tmp; do
        install -o alice -m 700 /usr/bin/spin "$dir/spin"
        kill -STOP "$pid"
        as alice "$dir/spin" 500
        kill -CONT "$pid"
    done
    check_whole_stacks "$(as alice profctl stop "$id" --format folded | grep '^spin;')"
}

test_deleted_binary_and_kernel_functions_are_named() {
    local pid

    install /usr/bin/spin /opt/spin
    pid=$(start_unit deleted alice /opt/spin)
    rm /opt/spin
    check_whole_stacks "$(as alice profctl record -F 99 -d 1 -p "$pid" --format folded)"
    await names_kernel_functions
}

test_sys_admin_is_held_only_where_the_kernel_asks_for_it() {
    local set

    equal "$(stat -c %U "/proc/$(daemon_pid)")" profd
    equal "$(capabilities_of "$(daemon_pid)" Eff)" "${NEEDED_CAPABILITIES/cap_syslog/cap_sys_admin,cap_syslog}"

    set_sysctl perf_event_paranoid 2
    restart_daemon
    for set in Eff Prm Inh Amb; do
        equal "$(capabilities_of "$(daemon_pid)" "$set")" "$NEEDED_CAPABILITIES"
    done
    status_is sampler bpf
    check_whole_stacks "$(as alice profctl record -F 99 --format folded -- spin 800)"
}

restart_without() {
    configure_unit "AmbientCapabilities=~CAP_SYS_ADMIN $1" "CapabilityBoundingSet=~CAP_SYS_ADMIN $1" Restart=no
    restart_daemon
}

# profiles_without CAPABILITY PID, for a process whose binary is deleted.
profiles_without() {
    restart_without "$1" && status_is sampler bpf &&
        [[ $(profctl record -F 99 -d 0.5 -p "$2" --format folded) == *spin_inner* ]]
}

asks_for_syslog() {
    ! names_kernel_functions && [[ $(profctl status) == *CAP_SYSLOG* ]]
}

test_every_capability_is_needed() {
    local pid capability needed

    set_sysctl perf_event_paranoid 2
    install /usr/bin/spin /opt/spin
    pid=$(start_unit deleted alice /opt/spin)
    rm /opt/spin

    await profiles_without '' "$pid"
    IFS=, read -ra needed <<<"${NEEDED_CAPABILITIES^^}"
    for capability in "${needed[@]}"; do
        [[ $capability == CAP_SYSLOG ]] || ! profiles_without "$capability" "$pid" ||
            fail "All is well without $capability."
    done

    # Only the perf sampler takes the kernel's names from kallsyms.
    configure '[Daemon]' Sampler=perf
    restart_without CAP_SYSLOG
    await asks_for_syslog
}

test_a_client_starts_the_daemon_through_the_socket() {
    systemctl stop profd.service
    equal "$(daemon_pid)" 0
    equal "$(status_of pid)" "$(daemon_pid)"
}

test_only_the_admin_group_sees_other_users() {
    local pid

    pid=$(start_unit api api spin)
    systemd-sysusers --inline 'm carol profd-admin'
    refused "$pid" as alice profctl record -d 1 -p "$pid"
    check_whole_stacks "$(as carol profctl record -F 99 -d 1 -p "$pid" --format folded)"
}

test_a_rule_opens_one_unit_to_a_team_and_the_journal_says_who_looked() {
    local pid other id

    pid=$(daemon_pid)
    start_unit api api spin
    other=$(start_unit billing api sleep infinity)
    configure '[Access]' 'Allow=@team unit:api*.service'
    systemctl reload profd.service
    await logged -u profd.service --grep '[Rr]eloaded.*conf|conf.*[Rr]eloaded'
    equal "$(daemon_pid)" "$pid"

    id=$(as bob profctl start -F 99 --unit api)
    await_more_samples bob "$id" 50
    check_whole_stacks "$(as bob profctl stop "$id" --format folded)"
    refused "$other" as bob profctl record -d 1 -p "$other"
    equal "$(as alice profctl record -F 99 -d 0.5 --unit api --format folded)" ''

    await logged "PROFD_SESSION=$id" "PROFD_CALLER_UID=$(id -u bob)"
    contains "$(journal "PROFD_SESSION=$id" -o cat --output-fields PROFD_TARGET)" api
}

test_a_bad_file_fails_the_reload_and_keeps_the_settings() {
    local pid

    configure '[Access]' 'MaxUserFrequency=123'
    systemctl reload profd.service
    await status_is frequency_hz 123
    pid=$(daemon_pid)

    configure '[Access]' 'MaxUserFrequency=456' 'Nonsense=1'
    refused profd.service systemctl reload profd.service
    kill -HUP "$pid"
    await logged "_PID=$pid" --grep Nonsense
    status_is frequency_hz 123
    equal "$(daemon_pid)" "$pid"
}

# check_session_survives COMMAND...
check_session_survives() {
    local pid id next

    pid=$(daemon_pid)
    id=$(as alice profctl start -F 99 -p "$(start_unit busy alice spin)")
    await_more_samples alice "$id" 50
    "$@"
    [[ $(daemon_pid) != @(0|"$pid") ]]

    next=$(as alice profctl start -F 9 --all)
    [[ $next != "$id" ]]
    as alice profctl stop "$next" >/dev/null
    refused "$id" as bob profctl stop "$id"
    check_whole_stacks "$(as alice profctl stop "$id" --format folded)"
}

test_a_restart_keeps_a_started_session() {
    check_session_survives restart_daemon
}

was_replaced() {
    [[ $(daemon_pid) != @(0|"$1") ]] && systemctl -q is-active profd.service
}

is_fed_since() {
    [[ $(systemctl show --property WatchdogTimestampMonotonic --value profd.service) != "$1" ]]
}

test_the_watchdog_replaces_a_stopped_daemon() {
    local pid

    equal "$(systemctl show --property WatchdogUSec --value profd.service)" 30s
    configure_unit WatchdogSec=8s
    restart_daemon
    pid=$(daemon_pid)
    await is_fed_since "$(systemctl show --property WatchdogTimestampMonotonic --value profd.service)"
    equal "$(daemon_pid)" "$pid"

    kill -STOP "$pid"
    await was_replaced "$pid"
    logged -u profd.service --grep 'Watchdog timeout'
    as alice profctl status
}

# The back end is a few lines of shell that keep each request and accept it.
test_push_service_sends_the_history_with_its_credential() {
    equal "$(systemctl is-enabled profd-push.service || true)" disabled
    cat >/run/back-end <<'END'
while read -r line && [[ $line != $'\r' ]]; do
    echo "$line" >>/run/requests
    [[ $line != Content-Length:* ]] || size=${line//[!0-9]/}
done
head -c "$size" >>/run/requests
printf 'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n'
END
    start_unit back-end root systemd-socket-activate --listen 127.0.0.1:4040 --accept --inetd /bin/bash /run/back-end
    install -D -m 600 <(echo token) /etc/credstore/profd-push
    cp /etc/profd/push.env /run/push.env
    printf '%s\n' URL=http://127.0.0.1:4040 'OPTIONS=--interval 1s --max-age 40s' >/etc/profd/push.env

    systemctl start profd-push.service
    await grep -qs '"service_name","value":"[^"]*\.service"' /run/requests
    contains "$(</run/requests)" 'Authorization: Bearer token'
    equal "$(stat -c %U /var/lib/profd-push/push-*.json)" profd-push

    systemctl stop profd-push.service
    await logged -u profd-push.service --grep 'slices? sent, 0 rejected'
    [[ $(journal -u profd-push.service) != *'only a part'* ]]
    equal "$(systemctl show --property Result --value profd-push.service)" success
    rm /etc/credstore/profd-push
    mv /run/push.env /etc/profd/push.env
}
