//! Runs packetdrill scripts against the library.
