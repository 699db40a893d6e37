//! bsdnet on embassy-net-driver devices, behind the embedded networking traits.
