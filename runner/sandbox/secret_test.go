package sandbox

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func logOf(secret string, writes ...string) string {
	var out strings.Builder
	l := &jobLog{out: &out, secrets: newMasker(map[string]string{"S": secret}), limit: 1 << 30}
	for _, p := range writes {
		_, _ = l.Write([]byte(p))
	}
	l.finish()
	return out.String()
}

func TestEveryFormOfASecretIsFound(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`Q[a-z"\\/ +%&?<>~é😀]{8,60}Z`).Draw(t, "secret")
		secrets := map[string]string{"S": secret}
		amid := []byte(rapid.StringMatching(`[0-9]{0,5}`).Draw(t, "before") + secret + rapid.StringMatching(`[0-9]{0,5}`).Draw(t, "after"))
		quoted, _ := json.Marshal(string(amid))
		for _, form := range []string{
			string(amid), string(quoted), url.QueryEscape(secret), url.PathEscape(secret), url.UserPassword("u", secret).String(),
			strings.NewReplacer(`\`, `\\`, `"`, `\"`, "/", `\/`, "é", `\u00E9`, "😀", `\ud83d\ude00`).Replace(secret),
			base64.StdEncoding.EncodeToString(amid), base64.RawURLEncoding.EncodeToString(amid), hex.EncodeToString(amid),
		} {
			cut := rapid.IntRange(0, len(form)).Draw(t, "cut")
			log := logOf(secret, form[:cut], form[cut:])
			if !newMasker(secrets).holds(form) || newMasker(secrets).holds(log) || log != Mask(secrets, form)+"\n" {
				t.Fatalf("%q became %q", form, log)
			}
		}
	})
}

func TestWrappedBase64IsMaskedOnEveryLine(t *testing.T) {
	secret := "The quick brown fox jumps over the lazy dog, 0123456789 times; and then it does so once more, for luck & for the test."
	var lines []string
	for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte("user:"+secret+"\n"))), 60) {
		lines = append(lines, string(line)+"\n")
	}
	equal(t, logOf(secret, lines...), "dXNlcjp***\n***\n***Cg==\n")
	equal(t, newMasker(map[string]string{"S": secret}).holds(strings.Join(lines, "")), true)
}

func TestMasking(t *testing.T) {
	equal(t, Mask(map[string]string{"A": "abcdef", "B": "defghi"}, "1 abcdefghi 2 abcdef"), "1 *** 2 ***")
	equal(t, Mask(map[string]string{"A": "{\r\n  \"key\": \"value\"\r\n}\r\n"}, `{} "key": "value"`), "{} ***")
	equal(t, Mask(map[string]string{"A": "\xff\xfe!", "B": ""}, "a\xff\xfe!b"), "a***b")
	equal(t, logOf("hunter2", "hun\x1b[01;31mter\x1b[m2\r\n"), "***\n")
}

func TestACutLineShowsNoPartOfASecret(t *testing.T) {
	const secret = "QWERTYUIOP"
	for offset := -12; offset < 80; offset++ {
		log := logOf(secret, strings.Repeat(".", longestLine+offset), secret, strings.Repeat(".", 100), "\nnext")
		if strings.Contains(log, "Q") || !strings.HasSuffix(log, "cut here]\nnext\n") {
			t.Fatalf("at %d: %q", offset, log[longestLine-20:])
		}
	}
}
