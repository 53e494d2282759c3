//! The Debian package, installed by dpkg into a root of the test's own.

use std::fs;

use crate::support::{BINARY, Scratch, finish, project, require};

#[test]
fn the_debian_package_installs_and_runs_the_starter() {
    if !require("dpkg-shlibdeps") {
        return;
    }
    let scratch = Scratch::default();
    let mut build = scratch.command(project("packaging/build-deb"));
    // Compressing an unoptimised binary would take most of the test's time.
    build.args(["--binary", BINARY, "--output", "our packages"]).env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let package = finish(&mut build).exits(0).stdout;
    let package = package.trim_end();
    let control = finish(scratch.command("dpkg-deb").args(["--field", package])).exits(0);
    let control = control.prints(concat!("Version: ", env!("CARGO_PKG_VERSION"))).prints("Depends: libc6 (");
    assert_eq!(control.stdout.contains("Recommends: dpdk"), cfg!(feature = "dpdk"));

    // With a copy of this machine's list of packages, dpkg checks the dependencies too.
    scratch.write("root/var/lib/dpkg/status", fs::read("/var/lib/dpkg/status").unwrap());
    fs::create_dir(scratch.path("root/var/lib/dpkg/updates")).unwrap();
    let dpkg = |action: [&str; 2]| {
        let mut dpkg = scratch.command("dpkg");
        dpkg.arg("--root").arg(scratch.path("root")).args(["--force-not-root", "--force-bad-path", "--log=dpkg.log"]);
        // Small images tell dpkg to leave out manual pages.
        finish(dpkg.arg("--path-include=*").args(action)).exits(0)
    };
    dpkg(["--install", package]);
    assert_eq!(dpkg(["--verify", "trafspec"]).stdout, "");

    let installed = |arguments: &[&str]| finish(scratch.command(scratch.path("root/usr/bin/trafspec")).args(arguments));
    scratch.write("first.traf", installed(&["new"]).exits(0).bytes);
    installed(&["run", "first.traf"]).exits(0).prints("1 passed");
    scratch.write("ours.traf", "include \"root/usr/share/trafspec/specs/acl.traf\" { duration = 10ms }");
    installed(&["run", "ours.traf"]).exits(0).prints("1 passed");

    finish(scratch.command("zcat").arg("root/usr/share/man/man1/trafspec.1.gz")).exits(0).prints(".TH trafspec");
    for script in [
        "bash-completion/completions/trafspec",
        "zsh/vendor-completions/_trafspec",
        "fish/vendor_completions.d/trafspec.fish",
    ] {
        assert!(String::from_utf8(scratch.read(&format!("root/usr/share/{script}"))).unwrap().contains("skip-tag"));
    }
    assert!(scratch.path("root/usr/share/doc/trafspec/docs/../specs/labs/router.sh").exists());

    dpkg(["--purge", "trafspec"]);
    assert!(!scratch.path("root/usr").exists());
}
