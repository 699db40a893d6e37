//! FreeBSD's TCP/IP stack as a library.
