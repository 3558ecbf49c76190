//! Has the linker keep the controller's hot code together in a release build. `scripts/hot-code` says why, and how.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // Only LLD will do: GNU ld takes over ten minutes for the script, and mold takes no such scripts. It is the linker
    // of rustup's toolchains for this one target, unless someone has chosen a linker or flags of their own.
    let links_with_lld = variable("TARGET") == "x86_64-unknown-linux-gnu"
        && !variable("RUSTUP_TOOLCHAIN").is_empty()
        && variable("RUSTC_LINKER").is_empty()
        && variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').eq(["-C", "symbol-mangling-version=v0"]);
    if links_with_lld && variable("PROFILE") == "release" {
        println!("cargo::rustc-link-arg-bins=-T{}/hot-code.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
