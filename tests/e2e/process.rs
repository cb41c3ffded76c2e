//! What only root can arrange: being PID 1, and another user's plugin.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use crate::support::{BINARY, eventually, output};

#[test]
fn as_pid_1_the_lens_reaps_orphans() {
    let home = tempfile::tempdir().unwrap();
    let script = "orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!')
        for _ in $(seq 200); do [ -e /proc/$orphan ] || exit 0; sleep 0.1; done; exit 1";
    let mut command = Command::new("unshare");
    command
        .args(["--pid", "--mount-proc", "--kill-child", BINARY, "run", "--listen"])
        .arg(home.path().join("csi.sock"));
    output(command.args(["--", "sh", "-c", script]), "").unwrap();
}

#[test]
fn the_listen_socket_takes_the_owner_of_the_plugins() {
    let home = tempfile::tempdir().unwrap();
    let (listen, upstream) = (home.path().join("csi.sock"), home.path().join("plugin.sock"));
    let plugin = Command::new(BINARY).args(["demo-plugin", "--endpoint"]).arg(&upstream).spawn().unwrap();
    eventually("the plugin", || {
        std::os::unix::fs::chown(&upstream, Some(1234), Some(5678)).map_err(|e| e.to_string())
    });
    let mut lens = Command::new(BINARY);
    let lens = lens
        .args(["run", "--log-level=off", "--listen"])
        .arg(&listen)
        .arg("--upstream")
        .arg(&upstream)
        .spawn()
        .unwrap();
    eventually("the socket", || {
        std::os::unix::net::UnixStream::connect(&listen).map_err(|error| error.to_string())
    });
    let found = fs::metadata(&listen).unwrap();
    for mut process in [lens, plugin] {
        process.kill().and_then(|()| process.wait()).unwrap();
    }
    assert_eq!((found.uid(), found.gid()), (1234, 5678));
}
