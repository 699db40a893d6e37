//! The `bsdnet` command.

fn main() {}
