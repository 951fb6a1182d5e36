use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

use crate::scene::{Scene, assert_says};

/// Serves on loopback, giving these statuses in turn and then 200; 0 is no response. Returns its URL, and the
/// path and body of each request.
fn server(statuses: &'static [u16]) -> (String, Receiver<(String, Value)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let mut left_waiting = Vec::new();
        for (stream, &status) in listener.incoming().zip(statuses.iter().chain([200].iter().cycle())) {
            let mut stream = BufReader::new(stream.unwrap());
            if status == 0 {
                left_waiting.push(stream);
                continue;
            }
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head
                .iter()
                .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).unwrap();
            sender.send((head[0].clone(), serde_json::from_slice(&body).unwrap_or_default())).unwrap();
            let pause = if status == 429 { "Retry-After: 3\r\n" } else { "" };
            let response = format!(
                "HTTP/1.1 {status} X\r\n{pause}Location: http://{address}/moved\r\nContent-Length: 0\r\n\r\n"
            );
            stream.get_mut().write_all(response.as_bytes()).unwrap();
        }
    });
    (format!("http://user:SECRET@{address}/hooks/SECRET?key=SECRET"), requests)
}

#[test]
fn a_fault_is_posted_as_a_diagnosis_and_not_by_its_incidents() {
    let scene = Scene::new().with_two_faults();
    scene.write("names", "10.1.0.2 <!channel>\n");
    let (url, requests) = server(&[]);
    scene.run("replay spells.pcap --workers names --webhook-timeout 2m --webhook", &[&url]).expect(0);
    let posts = Vec::from_iter(requests.try_iter().map(|(_, body)| body));
    assert_eq!(
        Vec::from_iter(posts.iter().map(|post| &post["event"])),
        ["opened", "resolved", "opened", "resolved"]
    );
    assert_says(posts[0]["text"].as_str().unwrap(), "to &lt;!channel&gt;");

    scene.run("replay spells.pcap --webhook-severity critical --webhook", &[&url]).expect(0);
    assert_eq!(requests.try_iter().count(), 0);
}

#[test]
fn a_stall_is_posted_by_its_diagnosis_unless_incidents_are_asked_for() {
    let scene = Scene::new().with_sample("black-hole.sent.pcap");
    for (flags, kind) in [("", "unreachable"), ("--webhook-on incidents", "stall")] {
        let (url, requests) = server(&[]);
        scene
            .run(&format!("replay black-hole.sent.pcap {flags} --webhook-timeout 2m --webhook"), &[&url])
            .expect(0);
        assert_eq!(Vec::from_iter(requests.try_iter().map(|(_, body)| body["kind"].clone())), [kind]);
    }
}

#[test]
fn only_critical_incidents_are_posted_unless_asked() {
    let scene = Scene::new().with_losses(2).with_sample("bad-rkey.pcap");
    let (url, requests) = server(&[]);
    scene.run("replay losses.pcap --webhook-on incidents --webhook", &[&url]).expect(0);
    assert_eq!(requests.try_iter().count(), 0);
    scene
        .run("replay losses.pcap --webhook-on incidents --webhook-severity warning --webhook-timeout 2m --webhook", &[&url])
        .expect(0);
    assert_eq!(requests.try_iter().count(), 2);

    let report =
        scene.run("replay bad-rkey.pcap --format json --webhook-timeout 2m --webhook", &[&url]).json();
    assert_eq!(report["monitor"]["alerts"]["webhook_deliveries"], 1);
    let (request, body) = requests.try_recv().unwrap();
    assert_eq!(request, "POST /hooks/SECRET?key=SECRET HTTP/1.1");
    assert_eq!(body["kind"], "fatal-nak");
    let text = body["text"].as_str().unwrap();
    assert!(text.starts_with("critical fatal-nak") && !text.contains('\n'), "{text}");
}

#[test]
fn a_busy_server_is_tried_again_no_sooner_than_it_asks() {
    let (url, requests) = server(&[503, 429]);
    let began = std::time::Instant::now();
    Scene::new().run("alert-test --webhook-timeout 2m --webhook", &[&url]).expect(0);
    let kinds = Vec::from_iter(requests.try_iter().map(|(_, body)| body["kind"].clone()));
    assert_eq!(kinds, ["fatal-nak", "fatal-nak", "fatal-nak", "lossy-link", "lossy-link"]);
    // Its own pauses add up to 1.5 s. A slow machine can only make this longer.
    assert!(began.elapsed().as_secs() >= 3);
}

#[test]
fn events_hooks_and_posts_carry_the_collector_and_the_labels_and_mention_nobody() {
    let scene = Scene::new().with_sample("bad-rkey.pcap");
    scene.write("names", "ip,name,leaf\n10.0.0.1,<!channel>,a\n10.0.0.2,@here,a\n");
    let (url, requests) = server(&[]);
    let flags = "--workers names --events log --webhook-timeout 2m --webhook";
    scene.run(&format!("replay bad-rkey.pcap {flags}"), &[&url, "--on-alert", "cat > hooked"]).expect(0);

    let (_, post) = requests.try_recv().unwrap();
    let collector = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    for alert in [&scene.json_lines("log")[0], &scene.json_lines("hooked")[0], &post] {
        assert_eq!([&alert["labels"]["leaf"], &alert["peer_labels"]["leaf"]], ["a", "a"]);
        assert_eq!([&alert["collector"], &alert["worker"]], [&collector, "@here"]);
    }
    let text = post["text"].as_str().unwrap();
    for part in ["&lt;!channel&gt;", "@\u{200b}here", &collector] {
        assert_says(text, part);
    }
    assert!(!text.contains('<') && !text.contains("@here"), "{text}");
}

#[test]
#[ignore = "slow"]
fn a_failure_is_told_without_the_secret_and_no_redirect_is_followed() {
    let cases: [(&[u16], _, _, _); 4] = [
        (&[307], "1m", 1, "redirects are not followed"),
        (&[404], "1m", 1, "404"),
        (&[500; 9], "1m", 4, "500"),
        (&[0; 9], "200ms", 0, "did not respond in time"),
    ];
    for (statuses, timeout, tries, reason) in cases {
        let (url, requests) = server(statuses);
        let outcome =
            Scene::new().run("alert-test -vvv --webhook", &[&url, "--webhook-timeout", timeout]).expect(2);
        assert_eq!(requests.try_iter().count(), tries, "{reason}");
        assert_says(&outcome.stderr, reason);
        assert_says(&outcome.stderr, "webhook http://127.0.0.1:");
        assert!(!(outcome.stderr + &outcome.stdout).contains("SECRET"));
    }
}

#[test]
fn a_failed_post_is_counted_in_the_report() {
    let (url, _requests) = server(&[403]);
    let scene = Scene::new().with_sample("bad-rkey.pcap");
    let outcome = scene.run("replay bad-rkey.pcap --format json --webhook-timeout 2m --webhook", &[&url]);
    assert_eq!(outcome.json()["monitor"]["alerts"]["webhook_failures"], 1);
    assert!(!outcome.stdout.contains("SECRET"));
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    for url in ["127.0.0.1/SECRET", "ftp://127.0.0.1/SECRET", "http:// /SECRET"] {
        let outcome = Scene::new().run("alert-test --webhook", &[url]).expect(2);
        assert!(
            outcome.stderr.contains("https://") && !outcome.stderr.contains("SECRET"),
            "{}",
            outcome.stderr
        );
    }
}
