use std::time::Duration;

use rdmakit::ErrorKind::*;
use rdmakit::{Access, Conn, Options, QpState, QueuePair, Remote, Setup, Timeout};

use crate::pair::*;

fn setups() -> [Options; 2] {
    [options(), Options { setup: Setup::Tcp, ..options() }]
}

#[test]
fn private_data_keeps_its_length() {
    for options in setups() {
        let (listener, address) = listen(&Options { private_data: pattern(1, 188), ..options.clone() });
        let (client, server) =
            join(&listener, &address, &Options { private_data: pattern(2, 5), ..options.clone() });
        assert_eq!(client.private_data().unwrap(), pattern(1, 188));
        assert_eq!(server.private_data().unwrap(), pattern(2, 5));
        fails(
            Conn::connect(&address, &Options { private_data: vec![0; 49], ..options }),
            Invalid,
            "carries 48",
        );
    }
}

#[test]
fn a_request_can_be_rejected_or_answered_with_a_region() {
    for options in setups() {
        let (listener, address) = listen(&options);
        let (refused, ()) =
            both(|| Conn::connect(&address, &options), || listener.request(WAIT).unwrap().reject("full\n"));
        fails(refused, Refused, r#""full\n""#);

        let (client, _kept) = both(
            || Conn::connect(&address, &options).unwrap(),
            || {
                let request = listener.request(WAIT).unwrap();
                let mut region = request.domain().unwrap().alloc(4, Access::READ).unwrap();
                region.write_at(0, b"ours").unwrap();
                (request.accept(Some(&region.remote().to_bytes())).unwrap(), region)
            },
        );
        let (remote, mut bytes) =
            (Remote::from_bytes(client.private_data().unwrap().try_into().unwrap()), [0; 4]);
        client.read(&mut bytes, &remote, 0, WAIT).unwrap();
        assert_eq!(&bytes, b"ours");
    }
}

#[test]
fn a_wire_mismatch_fails_by_name_and_spares_the_listener() {
    for (options, is_plain) in
        setups().into_iter().flat_map(|options| [(options.clone(), true), (options, false)])
    {
        let right = Options { plain: is_plain, ..options.clone() };
        let (listener, address) = listen(&right);
        both(
            || {
                fails(
                    Conn::connect(&address, &Options { plain: !is_plain, ..options }),
                    Protocol,
                    "options.plain",
                );
                Conn::connect(&address, &right).unwrap()
            },
            || listener.accept(WAIT).unwrap(),
        );
    }
}

#[test]
fn nobody_listening_is_refused_at_the_deadline() {
    for options in setups() {
        let (_, address) = listen(&options);
        let hasty = Options { connect_timeout: Duration::from_millis(900).into(), ..options };
        fails(Conn::connect(&address, &hasty), Refused, "nothing listens");
    }
}

#[test]
fn both_ends_use_the_smaller_mtu() {
    for options in setups() {
        let (listener, address) = listen(&Options { mtu: Some(512), ..options.clone() });
        let (client, server) = join(&listener, &address, &options);
        assert_eq!((client.info().unwrap().mtu, server.info().unwrap().mtu), (512, 512));
        client.send(&pattern(0, 8192), WAIT).unwrap();
        assert_eq!(receive(&server).unwrap(), pattern(0, 8192));
    }
}

#[test]
fn the_state_machine_names_illegal_steps() {
    let qp = QueuePair::new(&plain()).unwrap();
    let own = qp.address().unwrap();
    fails(qp.transition(QpState::Rts, None), Invalid, "from RESET to RTS");
    for _ in 0..2 {
        qp.transition(QpState::Init, None).unwrap();
        fails(qp.transition(QpState::Rtr, None), Invalid, "peer's address");
        for state in [QpState::Rtr, QpState::Rts, QpState::Error, QpState::Reset] {
            qp.transition(state, Some(&own)).unwrap();
            assert_eq!(qp.state(), Ok(state));
        }
    }
    let conn = qp.connect(&own).unwrap();
    conn.send(b"to itself", WAIT).unwrap();
    assert_eq!(receive(&conn).unwrap(), b"to itself");
}

#[test]
fn a_peer_made_by_hand_may_be_late() {
    let options = Options { retry: Some(Duration::from_millis(300)), ..options() };
    let (early, late) = (QueuePair::new(&options).unwrap(), QueuePair::new(&options).unwrap());
    let (to_early, to_late) = (early.address().unwrap(), late.address().unwrap());
    let (early, late) = both(
        || early.connect(&to_late).unwrap(),
        || {
            std::thread::sleep(Duration::from_secs(1));
            late.connect(&to_early).unwrap()
        },
    );
    early.send(b"at last", WAIT).unwrap();
    assert_eq!(receive(&late).unwrap(), b"at last");
}

#[test]
fn xrc_is_one_way_or_refused_by_name() {
    for options in setups().map(|options| Options { xrc: true, ..options }) {
        if !rdmakit::devices(None).unwrap()[0].xrc {
            fails(Conn::connect("127.0.0.1:1", &options), NotSupported, "does not support XRC");
            continue;
        }
        let (client, server) = pair(&options);
        client.send(b"one way", WAIT).unwrap();
        assert_eq!(receive(&server).unwrap(), b"one way");
        fails(server.send(b"back", WAIT), NotSupported, "one-way");
        fails(client.peek(Timeout::NOW), NotSupported, "one-way");
        client.close().unwrap();
        fails(server.peek(WAIT), Closed, "");
    }
}

#[test]
fn a_handshake_that_timed_out_is_final() {
    let (_silent, address) = listen(&options());
    let hasty = Options { connect_timeout: BRIEF, ..options() };
    fails(Conn::connect(&address, &hasty), TimedOut, "no answer");
    fails(Conn::start_connect(&address, &hasty).unwrap().established(WAIT), Unreachable, "no answer");
}
