//! Any text, as a sysctl file. A bad one changes nothing; a good one can be written out again.

#![no_main]

use bsdnet::Sysctls;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut loaded, mut again) = (Sysctls::default(), Sysctls::default());
    match loaded.load(text) {
        Ok(()) => {
            let changed = loaded.iter().filter(|sysctl| sysctl.value() != sysctl.default_value());
            let lines: String =
                changed.map(|s| format!("{}={}\r\n", s.name(), s.value())).collect();
            again.load(&lines).unwrap();
        }
        Err(error) => assert!(error.to_string().starts_with("line ")),
    }
    assert!(loaded == again);
});
