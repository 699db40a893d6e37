//! Sysctl files as people save them.

use bsdnet::Sysctls;

const CLEAN: &str = "net.inet.tcp.delacktime=100\nnet.inet.tcp.cc.algorithm=newreno\n";

fn load(text: &str) -> Result<Sysctls, String> {
    let mut sysctls = Sysctls::default();
    let result = sysctls.load(text).map_err(|error| error.to_string());
    assert!(result.is_ok() || sysctls == Sysctls::default(), "a bad file changed something");
    result.map(|()| sysctls)
}

#[test]
fn however_it_was_saved_a_file_means_the_same() {
    let expected = load(CLEAN).unwrap();
    assert_eq!(expected.get("net.inet.tcp.delacktime").unwrap().value(), "100");
    assert_eq!(expected.get("net.inet.tcp.cc.algorithm").unwrap().value(), "newreno");
    let habits: [fn(&str) -> String; 8] = [
        |text| text.replace("100", "\"100\"").replace("newreno", "'newreno'"),
        |text| text.replace('=', " \t= "),
        |text| text.replace('\n', "\t# why = because\n"),
        |text| text.replace("net.", "\t net.").replace("i\t net.", "inet."),
        |text| format!("# Tuning\n\n; and more\n \t\n{text}"),
        |text| text.trim_end().into(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
    ];
    for set in 0..1 << habits.len() {
        let chosen = habits.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
        let text = chosen.fold(CLEAN.to_string(), |text, (_, habit)| habit(&text));
        assert_eq!(load(&text).as_ref(), Ok(&expected), "{text:?}");
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause_however_lines_end() {
    for (line, cause) in [
        ("net.inet.tcp.delaktime=1", "the nearest is net.inet.tcp.delacktime"),
        ("sack.enable=1", "the nearest is net.inet.tcp.sack.enable"),
        ("net.inet.tcp.delacktime=501", "1 to 500"),
        ("net.inet.tcp.delacktime=", "1 to 500"),
        ("net.inet.tcp.sendspace=99999999999999999999", "cannot be"),
        ("net.inet.tcp.cc.algorithm=vegas", "newreno, cubic"),
        ("delacktime", "name=value"),
    ] {
        for newline in ["\n", "\r\n", "\r"] {
            let error = load(&format!("{CLEAN}{line}\n").replace('\n', newline)).unwrap_err();
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{newline:?}: {error}");
        }
    }
}

#[test]
fn a_huge_file_or_line_gets_a_short_answer() {
    let error = load(&"#".repeat(Sysctls::MAX_FILE_LEN + 1)).unwrap_err();
    assert!(error.contains("1048576 bytes"), "{error}");
    let error = load(&format!("{}=1", "é".repeat(Sysctls::MAX_FILE_LEN / 2 - 1))).unwrap_err();
    assert!(error.starts_with("line 1: unknown") && error.len() < 400, "{error}");
}
