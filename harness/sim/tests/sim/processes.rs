//! The clock, the CPU, and how a run ends.

use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use bsdnet::{Errno, Instant, Sysctls};
use bsdnet_sim::{Error, Host, Sim, Task};

use crate::{lone_host, ms};

/// A process that computes twice for 10 ms, and returns when it was done.
fn worker(host: &Host) -> Task<Instant> {
    let me = host.clone();
    host.spawn(async move {
        me.compute(ms(10)).await;
        me.compute(ms(10)).await;
        me.now()
    })
}

#[test]
fn a_process_keeps_its_cpu_until_it_blocks_and_other_hosts_have_their_own() {
    let (mut sim, host) = lone_host();
    let other = sim.add_host("other", Sysctls::default());
    let done = [worker(&host), worker(&host), worker(&other)].map(|task| sim.run(task).unwrap());
    assert_eq!(done, [20, 40, 20].map(Instant::from_millis));
}

#[test]
fn socket_calls_cost_what_was_set() {
    let (mut sim, host) = lone_host();
    host.set_cpu(ms(1), ms(2));
    let listener = host.listen((host.addr(), 9)).unwrap();
    let stream = sim.run(host.connect((host.addr(), 9))).unwrap().unwrap();
    assert_eq!(sim.elapsed(), Duration::ZERO);
    let me = host.clone();
    let writer = host.spawn(async move {
        stream.write_all(&[0; 2048]).await?;
        stream.write_all(&[0; 512]).await?;
        me.compute(Duration::ZERO).await;
        Ok::<_, Errno>(listener)
    });
    sim.run(writer).unwrap().unwrap();
    assert_eq!(sim.elapsed(), ms(1 + 4 + 1 + 1));
}

#[test]
fn a_timeout_that_is_not_needed_does_not_move_the_clock() {
    let (mut sim, host) = lone_host();
    assert_eq!(sim.run(host.timeout(ms(5), pending::<()>())), Ok(None));
    assert_eq!(sim.run(host.timeout(ms(5000), host.sleep(ms(1)))), Ok(Some(())));
    assert_eq!(sim.run(pending::<()>()), Err(Error::Deadlock(ms(6))));
}

#[test]
fn programs_that_wait_for_each_other_reach_the_time_limit() {
    let (mut sim, host) = lone_host();
    let _listener = host.listen((host.addr(), 9)).unwrap();
    let result = sim.run(async { host.connect((host.addr(), 9)).await?.read(&mut [0]).await });
    assert_eq!(result, Err(Error::TimeLimit(Duration::from_secs(24 * 3600))));
}

#[test]
fn a_failed_check_stops_the_run_at_that_step() {
    let (mut sim, host) = lone_host();
    let watched = host.clone();
    sim.check_each_step(move || match watched.with_stack(|stack, _| stack.usage().sockets) {
        0 => Ok(()),
        _ => Err("a socket".into()),
    });
    let result = sim.run(async {
        host.sleep(ms(3)).await;
        let _listener = host.listen((host.addr(), 9));
        host.sleep(ms(3)).await;
    });
    assert_eq!(result, Err(Error::Check(ms(3), "a socket".into())));
}

#[test]
fn killing_a_process_closes_its_sockets() {
    let (mut sim, host) = lone_host();
    let listener = host.listen((host.addr(), 9)).unwrap();
    let server = host.spawn(async move { listener.accept().await?.0.read(&mut [0]).await });
    let stream = sim.run(host.connect((host.addr(), 9))).unwrap().unwrap();
    sim.run_for(ms(1)).unwrap();
    assert!(!server.is_finished());
    server.kill();
    assert_eq!(sim.run(stream.read(&mut [0])), Ok(Ok(0)));
}

#[test]
fn dropping_the_simulation_drops_its_programs() {
    let (mut sim, host) = lone_host();
    let token = Rc::new(());
    let held = (token.clone(), host.listen((host.addr(), 9)).unwrap());
    host.spawn(async move { held.1.accept().await.map(|_| held.0) });
    sim.run_for(ms(1)).unwrap();
    drop(sim);
    assert_eq!(Rc::strong_count(&token), 1);
}

#[test]
fn the_clock_starts_anywhere_and_idle_days_cost_only_their_keepalives() {
    let day = Duration::from_secs(24 * 3600);
    let mut sim = Sim::starting_at(1, Instant::from_millis(u32::MAX.into()));
    let host = sim.add_host("host", Sysctls::default());
    let listener = host.listen((host.addr(), 9)).unwrap();
    let client = sim.run(host.connect((host.addr(), 9))).unwrap().unwrap();
    let mut steps = 0;
    sim.check_each_step(move || {
        steps += 1;
        if steps < 20_000 { Ok(()) } else { Err("too many steps".into()) }
    });
    sim.run_for(100 * day).unwrap();
    assert_eq!(sim.elapsed(), 100 * day);
    let read = sim.run(async {
        client.write_all(b"awake").await?;
        listener.accept().await?.0.read(&mut [0; 10]).await
    });
    assert_eq!(read, Ok(Ok(5)));
}
