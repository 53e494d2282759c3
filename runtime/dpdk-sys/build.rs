//! With the `link` feature, compiles the shim and links the system's DPDK. Without it, does nothing.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "link")]
    if let Err(cause) = link::shim() {
        println!("cargo::error=the `dpdk` feature needs DPDK 22.11 or later, but {cause}");
        println!("cargo::error=on Debian or Ubuntu: apt install libdpdk-dev dpdk pkg-config");
        println!("cargo::error=on Fedora: dnf install dpdk-devel; or build without `--features dpdk`");
    }
}

#[cfg(feature = "link")]
mod link {
    use std::process::Command;

    /// The `pkg-config` crate drops `-include` and `-march`, without which DPDK's headers do not compile.
    fn pkg_config(option: &str) -> Result<String, String> {
        let output = Command::new("pkg-config")
            .args([option, "libdpdk >= 22.11"])
            .output()
            .map_err(|error| format!("pkg-config cannot be run: {error}"))?;
        if !output.status.success() {
            return Err("pkg-config finds no such libdpdk".to_owned());
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub(super) fn shim() -> Result<(), String> {
        println!("cargo::rerun-if-changed=src/shim.c");
        println!("cargo::rerun-if-env-changed=PKG_CONFIG_PATH");
        println!("cargo::rerun-if-env-changed=PKG_CONFIG_LIBDIR");
        let mut build = cc::Build::new();
        for flag in pkg_config("--cflags")?.split_whitespace() {
            build.flag(flag);
        }
        let libraries = pkg_config("--libs")?;
        build.file("src/shim.c").opt_level(3).flag("-Wno-unused-parameter").compile("trafspec_dpdk_shim");
        for flag in libraries.split_whitespace() {
            if let Some(folder) = flag.strip_prefix("-L") {
                println!("cargo::rustc-link-search=native={folder}");
            } else if let Some(library) = flag.strip_prefix("-l") {
                println!("cargo::rustc-link-lib={library}");
            }
        }
        Ok(())
    }
}
