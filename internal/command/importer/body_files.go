package importer

import (
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// bodyFolder holds the bodies that a configuration cannot.
const bodyFolder = "bodies"

// File is a body that the configuration names, and that must be saved beside it.
type File struct {
	// Name is a relative path with slashes. It ends in a hash of the content, so no two imports disagree on it.
	Name    string
	Content []byte
}

// save adds a file that an action sends, and returns its name.
func (d *draft) save(r *request, content string) value {
	sum := sha256.Sum256([]byte(content))
	ending := fmt.Sprintf("-%x.bin", sum[:6])
	i := slices.IndexFunc(d.files, func(f File) bool { return strings.HasSuffix(f.Name, ending) })
	if i < 0 {
		i = len(d.files)
		d.files = append(d.files, File{bodyFolder + "/" + r.name + ending, []byte(content)})
	}
	return text(d.files[i].Name)
}

// fileVariable leaves it to the user to name a file that an action sends.
func (d *draft) fileVariable(r *request, f attachment) value {
	what := f.name
	if f.reason != "" {
		what += ", which " + f.reason
	}
	v := d.declare(variable{
		name: r.name + "_file", description: "The file that action." + r.name + " sends in place of " + what + ".",
		source: "a file that action." + r.name + " sends",
	})
	d.note("Set %s to the file that action.%s is to send in place of %s.", v, r.name, what)
	return v
}

// file names a file that exists. One that does not would fail validation, so it is left to a variable.
func (c *converter) file(f attachment) value {
	if f.exists && stable(f.name) {
		return text(f.name)
	}
	return c.fileVariable(c.current, f)
}

const mayHoldSecret = "may hold a secret and cannot take a variable"

// maxLoginBytes is the size beyond which a body is an upload, even if its reply hands out a token.
const maxLoginBytes = 16 << 10

// bodyAsFile saves a body that is binary or large, unless that could write down a secret.
func (c *converter) bodyAsFile(body, contentType string, around suspicion) value {
	isLogin := around == inLogin && len(body) <= maxLoginBytes && !staticType.MatchString(mediaType(contentType))
	if isLogin || c.holdsSecret(body) {
		return c.file(attachment{name: "its body", reason: mayHoldSecret})
	}
	return c.save(c.current, body)
}

// partAsFile is bodyAsFile for a large part of a multipart form.
func (c *converter) partAsFile(p recordedPart) value {
	if c.holdsSecret(p.content) {
		return c.file(attachment{name: cmp.Or(p.filename, p.name), reason: mayHoldSecret})
	}
	return c.save(c.current, p.content)
}

const gzipSignature = "\x1f\x8b"

// holdsSecret looks through content that is kept as bytes, in which no variable can stand.
func (c *converter) holdsSecret(content string) bool {
	if c.scouting {
		return false
	}
	if unpacked, err := gzip.NewReader(strings.NewReader(content)); err == nil {
		const mostBytes = 16 << 20
		start, _ := io.ReadAll(io.LimitReader(unpacked, mostBytes)) // what comes before a fault is searched too
		content = string(start)
	}
	if !hasControls(content) {
		return c.hasCredential(content) || len(likelySecrets(content)) > 0
	}
	for range c.hidden.all(content) {
		return true
	}
	// Zeros are dropped for the sake of UTF-16.
	return slices.ContainsFunc(printableRuns(strings.ReplaceAll(content, "\x00", "")), func(run string) bool {
		name := fieldName.FindStringSubmatch(run)
		return name != nil && isCredential(name[1]+name[2]) || len(secretsIn(run, unsuspected)) > 0
	})
}

// fieldName captures a name that stands apart from its value: in a binary format such as MessagePack, or in a part's header.
var fieldName = regexp.MustCompile(`^([a-z]{3,}(?:[_-][a-z]+|[A-Z][a-z]+){0,3})$|; name="([^"]+)"$`)

// printableRuns returns the stretches of ASCII text in binary content. Shorter ones are there by chance.
func printableRuns(content string) (runs []string) {
	const shortest = 8
	for run := range strings.FieldsFuncSeq(content, func(r rune) bool { return r < ' ' || r > '~' }) {
		if len(run) >= shortest {
			runs = append(runs, run)
		}
	}
	return runs
}
