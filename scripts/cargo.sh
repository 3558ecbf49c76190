# Sourced by the scripts beside it. They never change directory, so relative arguments and a relative
# CARGO_TARGET_DIR keep their meaning.

checkout=$(dirname -- "$0")/..

need() {
    command -v "$1" >/dev/null 2>&1 || {
        echo "error: $2" >&2
        exit 1
    }
}

need cargo "Rust 1.95 or later is needed, and cargo is not on PATH."
need "${CC:-cc}" "a C compiler is needed to link and to build the TLS library, and ${CC:-cc} is not on PATH."

# Every script builds the whole workspace: another selection changes features, which rebuilds the AWS SDK.
workspace() {
    subcommand=$1
    shift
    cargo "$subcommand" --manifest-path "$checkout/Cargo.toml" --locked --workspace "$@"
}

target_dir() {
    cargo metadata --manifest-path "$checkout/Cargo.toml" --no-deps --format-version 1 |
        sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}
