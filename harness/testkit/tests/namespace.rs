//! Private namespaces, as the tests and the command use them.

#![cfg(target_os = "linux")]

use std::io::ErrorKind;
use std::net::{IpAddr, TcpListener, TcpStream};

use bsdnet_testkit::netns::{KERNEL_V4, KERNEL_V6, STACK_V4, STACK_V6};
use bsdnet_testkit::{have_namespaces, in_namespace};

#[test]
fn a_veth_pair_joins_two_namespaces() {
    in_namespace(|near| {
        let far = near.another().unwrap();
        let (here, there) = near.veth("veth0", &far).unwrap();
        for link in [&here, &there] {
            link.set_mtu(1400).unwrap();
            link.set_queue_len(100).unwrap();
            link.set_offloads(false).unwrap();
        }
        here.up_as_kernel().unwrap();
        there.up_as_stack().unwrap();

        let v4 = (IpAddr::from(KERNEL_V4), IpAddr::from(STACK_V4), 32);
        for (client, server, len) in [v4, (KERNEL_V6.into(), STACK_V6.into(), 128)] {
            here.add_route(server, len, None, Some("reno")).unwrap();
            assert_eq!(
                TcpListener::bind((server, 7)).unwrap_err().kind(),
                ErrorKind::AddrNotAvailable
            );
            let listener = far.run(|| TcpListener::bind((server, 7))).unwrap().unwrap();
            let accepted = far.spawn(move || listener.accept().unwrap().1).unwrap();
            let _stream = TcpStream::connect((server, 7)).unwrap();
            assert_eq!(accepted.join().unwrap().ip(), client);
        }
    });
}

#[test]
fn errors_name_the_step_and_the_interface() {
    in_namespace(|namespace| {
        let missing = namespace.link("absent0").unwrap_err().to_string();
        assert!(missing.starts_with("cannot find the interface absent0"), "{missing}");
        let lo = namespace.link("lo").unwrap();
        let refused = lo.add_route(STACK_V4.into(), 32, None, Some("absent")).unwrap_err();
        assert!(refused.to_string().contains("modprobe tcp_absent"), "{refused}");
    });
}

#[test]
fn a_panic_in_the_namespace_fails_the_test() {
    if !have_namespaces() {
        return;
    }
    let outcome = std::panic::catch_unwind(|| in_namespace(|_| panic!("on purpose")));
    assert!(outcome.is_err());
}
