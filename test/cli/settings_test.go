//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/testbed"
)

func TestPasswordWorksAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "hunter2", "~*", "&*", "+@all")
	u := newUser(t, "redis://"+server.Addr).with("REDLATCH_USER=app\r")
	file := filepath.Join(u.dir, "password")
	for content, complaint := range map[string]string{
		"hunter2": "", "hunter2\n": "", "\ufeffhunter2\r\n": "",
		"": "one line", "app\nhunter2\n": "one line", "\xff\xfeh\x00": "UTF-16",
	} {
		must(t, os.WriteFile(file, []byte(content), 0o600))
		if complaint != "" {
			u.run(64, "ls", "--password-file", file).stderr.has(complaint)
			continue
		}
		u.with("REDLATCH_PASSWORD=overruled").run(0, "ls", "--password-file", file)
		u.with("REDLATCH_PASSWORD_FILE="+file).run(0, "ls")
	}
	u.with("REDLATCH_PASSWORD=hunter2\r").run(0, "ls")
	u.with(`REDLATCH_PASSWORD="hunter2"`).run(69, "ls").stderr.has("a quote")
	u.with("REDLATCH_PASSWORD=a", "REDLATCH_PASSWORD_FILE="+file).run(64, "ls").stderr.has("only one")
}

func TestEachMistakeInAnAddressIsNamed(t *testing.T) {
	t.Parallel()
	plain, secure, sentinel := testbed.Start(t), testbed.StartTLS(t), testbed.StartSentinel(t)
	for url, cause := range map[string]string{
		"redis://" + testbed.StartACL(t, "app", "secret", "+@all").Addr: "wants a password",
		"redis://" + secure.Addr:                                      "may want TLS",
		"rediss://" + plain.Addr + "?dial_timeout=200ms":              "may have no TLS",
		"redis+cluster://" + plain.Addr:                               "is no cluster",
		"redis://" + sentinel.Addrs[0]:                                "is a Sentinel",
		"redis+sentinel://" + plain.Addr + "?master_name=main":        "is no Sentinel",
		"redis+sentinel://" + sentinel.Addrs[0] + "?master_name=mian": "know no such master_name",
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, url).trustingNobody()
			u.run(69, "run", "job", "--", "true").stderr.has(cause)
			u.run(69, "ls").stderr.has(cause)
		})
	}
}

func TestAClusterIsNotTakenForOneServerOrForAQuorum(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	newUser(t, "redis://"+cluster.Addrs[0]).run(69, "ls").stderr.has(`redis\+cluster://`)
	for _, scheme := range []string{"redis://", "redis+cluster://"} {
		u := newUser(t, scheme+cluster.Addrs[0], scheme+cluster.Addrs[1], scheme+cluster.Addrs[2])
		p := u.run(69, "run", "job", "--", "echo", "ran")
		p.stdout.has(`^$`)
		p.stderr.has("one node of a cluster|same server")
	}
}

// write puts a file into the user's directory, in one step, and returns its path.
func (u *user) write(name string, parts ...string) string {
	path := filepath.Join(u.dir, name)
	must(u.t, os.WriteFile(path+".new", []byte(strings.Join(parts, "")), 0o600))
	must(u.t, os.Rename(path+".new", path))
	return path
}

func textOf(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func TestCertificatesWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	server, other := testbed.StartTLS(t, "--tls-auth-clients", "yes"), testbed.StartTLS(t)
	u := newUser(t, "valkeys://"+server.Addr)
	asOnWindows := func(path string) string { return "\ufeff" + strings.ReplaceAll(textOf(t, path), "\n", "\r\n") }
	u = u.with("REDLATCH_TLS_CERT="+u.write("cert", asOnWindows(server.CertFile)), "REDLATCH_TLS_KEY="+u.write("key", asOnWindows(server.KeyFile)))
	u.run(0, "ls", "--tls-ca", u.write("first", asOnWindows(server.CAFile), asOnWindows(other.CAFile)))
	u.run(0, "ls", "--tls-ca", u.write("second", asOnWindows(other.CAFile), asOnWindows(server.CAFile)))
	// A pipe can be read only once, though each connection needs what it had.
	u.spawn(u.command("sh", "-c", "cat first | redlatch doctor --tls-ca /dev/stdin")).exits(0)

	u.run(64, "ls", "--tls-ca", u.write("wide", "\xff\xfe-\x00")).stderr.has("--tls-ca.*UTF-16")
	u.run(64, "ls", "--tls-ca", "/dev/zero").stderr.has("--tls-ca.*more than 4 MiB")
	u.run(64, "ls", "--redis", "redis://"+server.Addr).stderr.has("does not ask for TLS")
	u.run(64, "ls", "--tls-ca", u.dir).stderr.has("--tls-ca.*is a directory")
}

func TestASecretGivenForItsFileIsNotPrinted(t *testing.T) {
	t.Parallel()
	server := testbed.StartTLS(t)
	key := textOf(t, server.KeyFile)
	secret := strings.Split(key, "\n")[1]
	u := newUser(t, "rediss://"+server.Addr).with("REDLATCH_TLS_CERT="+server.CertFile, "REDLATCH_TLS_KEY="+server.KeyFile)
	for _, variable := range []string{"TLS_KEY", "TLS_CERT", "TLS_CA", "PASSWORD_FILE", "SENTINEL_PASSWORD_FILE", "REPLICAS", "RESTART_GUARD", "REDIS"} {
		for _, value := range []string{key, secret} {
			p := u.with("REDLATCH_"+variable+"="+value).run(64, "ls")
			p.stderr.has("(?i)" + strings.ReplaceAll(variable, "_", "."))
			if strings.Contains(p.stderr.String(), secret[:12]) {
				t.Errorf("%s: %s", variable, p.stderr)
			}
		}
	}
	u.with("REDLATCH_TLS_KEY="+key).run(64, "ls").stderr.has("--tls-key takes the path of a file")
}

func TestAServerThatRepeatsAPasswordIsNotQuoted(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	u := newUser(t, server.URL()).with("REDLATCH_PASSWORD=hunter2")
	for _, args := range [][]string{{"run", "--verbose", "job", "true"}, {"ls"}, {"doctor"}} {
		p := u.run(69, args...)
		if out := p.stdout.String() + p.stderr.String(); strings.Contains(out, "hunter2") || !strings.Contains(out, "unknown command") {
			t.Errorf("%v printed %q", args, out)
		}
	}
}

func TestSentinelsGetThePrimarysPasswordOrTheirOwn(t *testing.T) {
	t.Parallel()
	group := testbed.StartSentinel(t)
	setPassword := func(password string, servers ...*testbed.Server) {
		for _, server := range servers {
			must(t, server.Admin().Do(t.Context(), "acl", "setuser", "default", "resetpass", ">"+password).Err())
		}
	}
	must(t, group.Primary.Admin().Do(t.Context(), "acl", "setuser", "app", "on", ">of-app", "~*", "&*", "+@all").Err())
	u := newUser(t, sentinelURL(group))
	asApp := u.with("REDLATCH_USER=app", "REDLATCH_PASSWORD=of-app")
	job := []string{"run", "job", "--", "true"}
	asApp.run(0, job...)

	setPassword("shared", slices.Concat(group.Sentinels, []*testbed.Server{group.Primary})...)
	u.with("REDLATCH_PASSWORD=shared").run(0, job...)
	u.run(69, job...).stderr.has("wants a password")
	u.with("REDLATCH_SENTINEL_PASSWORD=shared").run(69, job...).stderr.has("wants a password") // The primary does not get it.
	asApp.run(69, job...).stderr.has("REDLATCH_SENTINEL_PASSWORD")
	asApp.with("REDLATCH_SENTINEL_PASSWORD=shared").run(0, job...)
	asApp.with("REDLATCH_REDIS="+strings.Replace(sentinelURL(group), "://", "://:shared@", 1)).run(0, job...)

	file := u.write("sentinels", "shared\n")
	leader := asApp.with("REDLATCH_SENTINEL_PASSWORD_FILE="+file).start("elect", "boss", "-c", "echo inside; "+work)
	leader.stdout.await("inside")
	setPassword("rotated", group.Sentinels...)
	u.write("sentinels", "rotated\n")
	for _, server := range append(group.Sentinels, group.Primary) {
		must(t, server.Admin().Do(t.Context(), "client", "kill", "type", "normal").Err())
	}
	u.touch("finish")
	leader.exits(0).stderr.has("^$")
}
