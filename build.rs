//! Has the linker keep the controller's hot code together in a release build. `scripts/hot-code` says why, and how.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_linux_release = variable("CARGO_CFG_TARGET_OS") == "linux" && variable("PROFILE") == "release";
    // Flags other than those of `.cargo/config.toml` may choose a linker that takes no scripts, such as mold.
    let has_usual_linker = variable("RUSTC_LINKER").is_empty()
        && variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').eq(["-C", "symbol-mangling-version=v0"]);
    if is_linux_release && has_usual_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/hot-code.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
