//! Any text, as a tbench load file. How it was saved must not change what it means.

#![no_main]

use bsdnet_load::tbench::Load;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Load::parse(text) {
        Ok(load) => {
            assert!(!load.ops().is_empty());
            assert!(Load::parse(&text.replace('\n', "\r\n")) == Ok(load));
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
