# shellcheck shell=bash
# What the other scripts source, to get their tools.

# Installs these Debian packages, unless all are there.
provide_packages() {
    if dpkg --status "$@" >/dev/null 2>&1; then
        return
    fi
    local root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || root=(sudo "${root[@]}")
    "${root[@]}" apt-get update -qq
    "${root[@]}" apt-get install -y -qq --no-install-recommends "$@"
}

# Adds these targets. Where rustup cannot fetch them, cargo has to build Rust's own crates too, and
# `rust_library` then names conda-forge's copy of their source.
provide_targets() {
    rust_library=
    if rustup target add "$@"; then
        return
    fi
    local src=$PWD/target/rust-src
    [[ -d $src ]] || micromamba create -qy -p "$src" -c conda-forge --override-channels \
        "rust-src=$(rustc --version | cut -d ' ' -f 2)"
    rust_library=$src/lib/rustlib/src/rust/library
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$rust_library
}
