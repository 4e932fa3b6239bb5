package importer

import (
	"cmp"
	"compress/gzip"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxInlineBody is the most that is written into a configuration. A larger body belongs in a file.
const maxInlineBody = 256 << 10

// convertBody takes the body apart as far as it can, to find the values in it.
func (c *Converter) convertBody(from Recorded) {
	r := c.current
	contentType, _ := FindHeader(from.headers, "Content-Type")
	for _, remark := range from.Warnings {
		c.Notef("action.%s %s.", r.name, remark)
	}
	if from.parts == nil && MediaType(contentType) == MultipartType {
		if parts, complete := decodeMultipart(contentType, from.body); complete {
			from.parts = parts
		}
	}
	implied, around := "", from.suspicion()
	switch {
	case from.bodyFile != nil:
		r.bodyFile = c.fileName(*from.bodyFile)
	case from.parts != nil:
		r.multipart, implied = c.convertMultipart(from.parts, from.SizeConfirmed, around), contentType
	case from.body != "":
		implied = c.convertPlainBody(from.body, contentType, around)
	}
	if i := r.headers.IndexFold("Content-Type"); i >= 0 && contentType == implied {
		r.headers = slices.Delete(r.headers, i, i+1)
	}
}

// convertPlainBody converts a body that is not multipart. It returns the Content-Type that its argument implies, if any.
func (c *Converter) convertPlainBody(body, contentType string, around suspicion) (implied string) {
	r, charset := c.current, CharsetOf(contentType, body)
	content, isText := charset.decode(body)
	fields, isForm := DecodeFields(body)
	switch {
	case len(body) > maxInlineBody:
		r.bodyFile = c.bodyAsFile(body, contentType, around)
	case isText && canRebuildJSON(content, charset):
		r.JSON = c.convertJSON(FieldPosition("", around), ParseJSON(content))
		return JSONType
	case isForm && MediaType(contentType) == FormType && !namesHoldSecret(fields):
		r.form = c.convertFields(fields, max(around, FieldSuspicion(fields)))
		return FormType
	case isText:
		r.body = c.convertTextBody(content, around)
	default:
		r.bodyFile = c.bodyAsFile(body, contentType, around)
	}
	return ""
}

// canRebuildJSON says whether s can be taken apart and put together again. An escape may stand
// for half a character, or for one that the charset lacks.
func canRebuildJSON(s string, in Charset) bool {
	if !isJSON(s) || in.NonUTF8 && strings.Contains(s, `\u`) || len(loneSurrogates(s)) > 0 {
		return false
	}
	return !mustStayText(ParseJSON(s))
}

// convertTextBody takes a login's body that has no fields for one secret.
func (c *Converter) convertTextBody(body string, around suspicion) Value {
	at := FieldPosition("", around)
	structured := strings.ContainsAny(body, "=<{\n")
	if c.examples.secret[Pair{"", body}] || !structured && at.IsSecretByContext(body) {
		return c.convertText(at, body)
	}
	return c.substituteInText(at, body)
}

// mustStayText says whether v is nested too deeply to take apart, or has a secret for a key.
func mustStayText(v Value) bool {
	switch v := v.(type) {
	case List:
		return slices.ContainsFunc(v, mustStayText)
	case Object:
		return slices.ContainsFunc(v, func(f Field) bool { return KnownFormat(f.name) != "" || mustStayText(f.value) })
	}
	_, raw := v.(RawJSON)
	return raw
}

// convertJSON returns a changed copy of v. Each value keeps its JSON type, wherever it now comes from.
func (c *Converter) convertJSON(at Position, v Value) Value {
	switch v := v.(type) {
	case Text:
		at.Kind = StringKind
		return c.convertText(at, string(v))
	case Literal:
		if keywords[string(v)] {
			return v
		}
		at.Kind = NumberKind
		if changed, whole := c.substitute(at, string(v)).(Expr); whole {
			return changed
		}
	case List:
		items := make(List, len(v))
		for i := range v {
			if label, _ := v[0].(Text); i == 1 && len(v) == 2 && IsCredentialName(string(label)) && !IsCredentialName(ToString(v[1])) {
				at = FieldPosition(string(label), at.suspicion) // a name and its value
			}
			items[i] = c.convertJSON(at, v[i])
		}
		return items
	case Object:
		return c.convertJSONObject(at, v)
	}
	return v
}

func (c *Converter) convertJSONObject(at Position, o Object) Object {
	label, _ := cmp.Or(Lookup(o, "name"), Lookup(o, "key")).(Text)
	operation, _ := Lookup(o, "operationName").(Text)
	query, _ := Lookup(o, "query").(Text)
	around := max(at.suspicion, FieldSuspicion(scalarFields(o)))
	if IsCredentialName(at.label) || hasLoginTerm(at.label) || at.name == "secrets" || HasLoginOperation(string(query)) {
		around = inLogin
	}
	fields := make(Object, len(o))
	for i, f := range o {
		name := f.name
		switch _, isText := f.value.(Text); {
		case name == "id":
			name = singular(at.label) + "_id"
		case name == "value" && IsCredentialName(string(label)):
			name = string(label)
		case name == "variables" && !isText: // the id among those of GetCart is a cart's
			name = operationEnding.ReplaceAllString(Snake(string(operation)), "")
		}
		fields[i] = Field{f.name, c.convertJSON(FieldPosition(name, around), f.value)}
	}
	return fields
}

var operationEnding = regexp.MustCompile(`(_by_id)?(_query|_mutation)?$`)

// graphQLOperation tells apart requests that all have one path.
func graphQLOperation(body string) string {
	if len(body) > maxInlineBody || !isJSON(body) {
		return ""
	}
	return Snake(Replace(gjson.Get(body, "operationName").Str, " "))
}

// scalarFields spells the fields that hold text or a number.
func scalarFields(o Object) (fields []Pair) {
	for _, f := range o {
		switch f.value.(type) {
		case Text, Literal, Delimited:
			fields = append(fields, Pair{f.name, ToString(f.value)})
		}
	}
	return fields
}

// convertMultipart converts the parts of a form. whole says that an empty file in it really was empty; browsers leave out what was uploaded.
func (c *Converter) convertMultipart(from []RecordedPart, whole bool, around suspicion) (parts []part) {
	var fields []Pair
	for _, p := range from {
		fields = append(fields, Pair{p.name, p.content})
	}
	around = max(around, FieldSuspicion(fields))
	for _, p := range from {
		if !whole && p.file == nil && p.filename != "" && p.content == "" {
			p.MarkMissing("the input lacks")
		}
		parts = append(parts, c.convertPart(p, around))
	}
	return parts
}

func (c *Converter) convertPart(p RecordedPart, around suspicion) part {
	at := FieldPosition(p.name, around)
	if p.filename != "" {
		at.suspicion = unsuspected
	}
	to := part{PartHeader: p.PartHeader}
	to.filename, to.Extra = Replace(p.filename, "file"), nil
	for _, h := range p.Extra {
		if !IsCredentialName(h.name) {
			to.Extra = append(to.Extra, Pair{h.name, Replace(h.value, "value")})
		}
	}
	// What HCL or a charset would change is written in base64, which has no room for a variable.
	changed := !IsNormalized(p.content) || CharsetOf(p.contentType, p.content).Alters(p.content)
	isBytes := changed && !IsCredentialName(p.name) && !at.IsSecretByContext(p.content)
	switch {
	case p.file != nil:
		to.content, to.IsBase64 = fileBase64(c.fileName(*p.file)), true
	case len(p.content) > maxInlineBody:
		to.content, to.IsBase64 = fileBase64(c.partAsFile(p)), true
	case isBytes && c.holdsSecret(p.content):
		p.MarkMissing(mayHoldSecret)
		to.content, to.IsBase64 = fileBase64(c.fileName(*p.file)), true
	case isBytes:
		to.content, to.isBytes = Text(p.content), true
	default:
		to.content = c.convertText(at, p.content)
	}
	return to
}

func fileBase64(name Value) Expr { return Expr("filebase64(" + name.HCL() + ")") }

// fileName names a file that exists. One that does not would fail validation, so it is left to a variable.
func (c *Converter) fileName(f Attachment) Value {
	if f.exists && IsNormalized(f.name) {
		return Text(f.name)
	}
	return c.AddFileVariable(c.current, f)
}

const mayHoldSecret = "may hold a secret and cannot take a variable"

// maxLoginBytes is the size beyond which a body is an upload, even if its reply hands out a token.
const maxLoginBytes = 16 << 10

// bodyAsFile saves a body that is binary or large, unless that could write down a secret.
func (c *Converter) bodyAsFile(body, contentType string, around suspicion) Value {
	isLogin := around == inLogin && len(body) <= maxLoginBytes && !staticType.MatchString(MediaType(contentType))
	if isLogin || c.holdsSecret(body) {
		return c.fileName(Attachment{name: "its body", reason: mayHoldSecret})
	}
	return c.AddFile(c.current, body)
}

// partAsFile is bodyAsFile for a large part of a multipart form.
func (c *Converter) partAsFile(p RecordedPart) Value {
	if c.holdsSecret(p.content) {
		return c.fileName(Attachment{name: cmp.Or(p.filename, p.name), reason: mayHoldSecret})
	}
	return c.AddFile(c.current, p.content)
}

// holdsSecret looks through content that is kept as bytes, in which no variable can stand.
func (c *Converter) holdsSecret(content string) bool {
	if c.firstPass {
		return false
	}
	if unpacked, err := gzip.NewReader(strings.NewReader(content)); err == nil {
		const mostBytes = 16 << 20
		start, _ := io.ReadAll(io.LimitReader(unpacked, mostBytes)) // what comes before a fault is searched too
		content = string(start)
	}
	if !hasControls(content) {
		return c.hasCredential(content) || len(FindLikely(content)) > 0
	}
	for range c.secretFinder.all(content) {
		return true
	}
	// Zeros are dropped for the sake of UTF-16.
	return slices.ContainsFunc(printableRuns(strings.ReplaceAll(content, "\x00", "")), func(run string) bool {
		name := fieldName.FindStringSubmatch(run)
		return name != nil && IsCredentialName(name[1]+name[2]) || len(Find(run, unsuspected)) > 0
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
