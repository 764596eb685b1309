# shellcheck shell=bash
# The Debian package, from installation to purge.

test_package_installs_and_starts() {
    dpkg --install profd.deb
    systemctl is-enabled profd.socket
    systemctl is-enabled profd.service
    systemctl is-active profd.service
    equal "$(stat -c '%U %a' /var/lib/profd)" 'profd 700'
    status_is version "$(dpkg-query --show --showformat '${Version}' profd)"
    equal "$(journal -u profd.service -u profd.socket --priority warning)" ''
    as alice profctl status --check
}

# dpkg-shlibdeps does not see those that are loaded on demand.
test_package_depends_on_every_library_that_the_client_names() {
    local names name

    names=$(grep -aoE 'lib[a-z0-9-]+\.so\.[0-9]+' /usr/bin/profctl)
    contains "$names" libcapstone
    for name in $names; do
        compgen -G "/usr/lib/*/$name" || compgen -G "/lib/*/$name" || fail "No package has brought $name." || return
    done
}

test_an_upgrade_keeps_the_settings_and_a_started_session() {
    echo '# Mine.' >>/etc/profd/profd.conf
    check_session_survives dpkg --install profd.deb
    equal "$(tail -n 1 /etc/profd/profd.conf)" '# Mine.'
}

test_a_purge_leaves_nothing_behind() {
    dpkg --purge profd
    equal "$(systemctl list-units --no-legend --state active 'profd.*')" ''
    equal "$(find /etc /lib /usr /var /run/profd -name '*profd*' ! -path /run/profd)" ''
}
