//! Each rule fires under its conditions, and only then.

use crate::support::*;

type Validation = pb::ValidateVolumeCapabilitiesResponse;

#[tokio::test]
async fn silent_validation_is_confirmed_with_an_echo_of_the_request() {
    let rig = Rig::start("", always(ok_with(frame(UNKNOWN_FIELD)))).await;
    let (volume_context, parameters) = (map(&[("a", "1")]), map(&[("b", "2")]));
    let more = message!(ValidateVolumeCapabilitiesRequest {
        volume_context: volume_context.clone(),
        parameters: parameters.clone(),
        secrets: map(&[("key", "hunter2")]),
    });
    let capabilities = [writer(), mount(Mode::SingleNodeReaderOnly)];
    let response = rig.client.ok(validate("v", &capabilities).and(&more)).await;
    let confirmed = response.message::<Validation>().confirmed.unwrap();
    assert_eq!((confirmed.volume_context, confirmed.parameters), (volume_context, parameters));
    assert_eq!(
        (&confirmed.volume_capabilities[..], confirmed.mutable_parameters.len()),
        (&capabilities[..], 0)
    );
    assert!(response.body[5..].starts_with(UNKNOWN_FIELD));
    assert_fields(&rig.lens.call(0).await, json!({"fixes": ["fill-confirmed"]}));
    assert_eq!(rig.lens.metric(r#"csi_lens_fixes_total{rule="fill-confirmed"}"#).await, Some(1.0));
}

#[tokio::test]
async fn silence_about_sharing_or_about_block_among_others_is_left_alone() {
    let rig = Rig::start("", always(ok(&()))).await;
    let (shared, block) = (mount(Mode::MultiNodeMultiWriter), block(Mode::SingleNodeWriter));
    for capabilities in
        [vec![writer(), block.clone()], vec![writer(), shared], vec![mount(Mode::Unknown)], vec![]]
    {
        assert_eq!(rig.client.ok(validate("v", &capabilities)).await.body, frame(b""), "{capabilities:?}");
    }
    assert!(rig.client.ok(validate("v", &[block])).await.message::<Validation>().confirmed.is_some());
}

#[tokio::test]
async fn any_mode_lifts_only_the_single_node_condition() {
    let rig = Rig::start("rules.fill-confirmed = 'any-mode'", always(ok(&()))).await;
    let shared = mount(Mode::MultiNodeMultiWriter);
    assert_ne!(rig.client.ok(validate("v", std::slice::from_ref(&shared))).await.body, frame(b""));
    assert_eq!(rig.client.ok(validate("v", &[shared, block(Mode::SingleNodeWriter)])).await.body, frame(b""));
}

#[tokio::test]
async fn a_refusal_or_a_rule_that_is_off_is_never_turned_into_a_yes() {
    let refusal = ok(&message!(ValidateVolumeCapabilitiesResponse { message: "no" }));
    for (settings, answer) in [("", refusal), ("rules.fill-confirmed = false", ok(&()))] {
        let rig = Rig::start(settings, always(answer.clone())).await;
        assert_eq!(rig.client.ok(validate("v", &[writer()])).await.body, answer.pieces[0]);
        assert_fields(&rig.lens.call(0).await, json!({"fixes": []}));
    }
}
