//go:build unix

package host

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestAChecksumIsReusedOnlyBrieflyAndForAnUnchangedFile(t *testing.T) {
	for name, c := range map[string]struct {
		age, wait, touched time.Duration
		content            string
		replaced, reused   bool
	}{
		"looks the same": {age: time.Hour, content: "two", reused: true},
		"later":          {age: time.Hour, content: "two", wait: reuseFor},
		"young":          {age: time.Second, content: "two"},
		"touched":        {age: time.Hour, content: "two", touched: time.Minute},
		"longer":         {age: time.Hour, content: "three"},
		"replaced":       {age: time.Hour, content: "two", replaced: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			path, modified := filepath.Join(t.TempDir(), "program"), time.Now().Add(-c.age)
			rewrite := func(content string, at time.Time) string {
				must(t, os.WriteFile(path, []byte(content), 0o600))
				must(t, os.Chtimes(path, at, at))
				checksum, err := Checksum(path)
				must(t, err)
				return checksum
			}
			first := rewrite("one", modified)
			time.Sleep(c.wait)
			if c.replaced {
				must(t, os.Rename(path, path+".old"))
			}
			if reused := rewrite(c.content, modified.Add(c.touched)) == first; reused != c.reused {
				t.Errorf("%s: the checksum was reused: %v", name, reused)
			}
		})
	}
}
