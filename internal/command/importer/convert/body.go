package convert

import (
	"cmp"
	"compress/gzip"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// MaxInlineBody is the most that is written into a configuration. A larger body belongs in a file.
const MaxInlineBody = 256 << 10

// convertBody takes the body apart as far as it can, to find the values in it.
func (c *Converter) convertBody(from Recorded) {
	r := c.current
	contentType, _ := httpmsg.FindHeader(from.Headers, "Content-Type")
	for _, remark := range from.Warnings {
		c.Notef("action.%s %s.", r.Name, remark)
	}
	if from.Parts == nil && httpmsg.MediaType(contentType) == httpmsg.MultipartType {
		if parts, complete := DecodeMultipart(contentType, from.Body); complete {
			from.Parts = parts
		}
	}
	implied, around := "", from.suspicion()
	switch {
	case from.BodyFile != nil:
		r.BodyFile = c.fileName(*from.BodyFile)
	case from.Parts != nil:
		r.Multipart, implied = c.convertMultipart(from.Parts, from.SizeConfirmed, around), contentType
	case from.Body != "":
		implied = c.convertPlainBody(from.Body, contentType, around)
	}
	if i := r.Headers.IndexFold("Content-Type"); i >= 0 && contentType == implied {
		r.Headers = slices.Delete(r.Headers, i, i+1)
	}
}

// convertPlainBody converts a body that is not multipart. It returns the Content-Type that its argument implies, if any.
func (c *Converter) convertPlainBody(body, contentType string, around secrets.Suspicion) (implied string) {
	r, charset := c.current, httpmsg.CharsetOf(contentType, body)
	content, isText := charset.Decode(body)
	fields, isForm := httpmsg.DecodeFields(body)
	switch {
	case len(body) > MaxInlineBody:
		r.BodyFile = c.bodyAsFile(body, contentType, around)
	case isText && canRebuildJSON(content, charset):
		r.JSON = c.convertJSON(secrets.FieldPosition("", around), ast.ParseJSON(content))
		return httpmsg.JSONType
	case isForm && httpmsg.MediaType(contentType) == httpmsg.FormType && !namesHoldSecret(fields):
		r.Form = c.convertFields(fields, max(around, secrets.FieldSuspicion(fields)))
		return httpmsg.FormType
	case isText:
		r.Body = c.convertTextBody(content, around)
	default:
		r.BodyFile = c.bodyAsFile(body, contentType, around)
	}
	return ""
}

// canRebuildJSON says whether s can be taken apart and put together again. An escape may stand
// for half a character, or for one that the charset lacks.
func canRebuildJSON(s string, in httpmsg.Charset) bool {
	if !ast.IsJSON(s) || in.NonUTF8 && strings.Contains(s, `\u`) || len(ast.LoneSurrogates(s)) > 0 {
		return false
	}
	return !mustStayText(ast.ParseJSON(s))
}

// convertTextBody takes a login's body that has no fields for one secret.
func (c *Converter) convertTextBody(body string, around secrets.Suspicion) ast.Value {
	at := secrets.FieldPosition("", around)
	structured := strings.ContainsAny(body, "=<{\n")
	if c.examples.Secret[httpmsg.Pair{"", body}] || !structured && at.IsSecretByContext(body) {
		return c.convertText(at, body)
	}
	return c.substituteInText(at, body)
}

// mustStayText says whether v is nested too deeply to take apart, or has a secret for a key.
func mustStayText(v ast.Value) bool {
	switch v := v.(type) {
	case ast.List:
		return slices.ContainsFunc(v, mustStayText)
	case ast.Object:
		return slices.ContainsFunc(v, func(f ast.Field) bool { return secrets.KnownFormat(f.Name) != "" || mustStayText(f.Value) })
	}
	_, raw := v.(ast.RawJSON)
	return raw
}

// convertJSON returns a changed copy of v. Each value keeps its JSON type, wherever it now comes from.
func (c *Converter) convertJSON(at secrets.Position, v ast.Value) ast.Value {
	switch v := v.(type) {
	case ast.Text:
		at.Kind = ast.StringKind
		return c.convertText(at, string(v))
	case ast.Literal:
		if ast.Keywords[string(v)] {
			return v
		}
		at.Kind = ast.NumberKind
		if changed, whole := c.substitute(at, string(v)).(ast.Expr); whole {
			return changed
		}
	case ast.List:
		items := make(ast.List, len(v))
		for i := range v {
			if label, _ := v[0].(ast.Text); i == 1 && len(v) == 2 && secrets.IsCredentialName(string(label)) && !secrets.IsCredentialName(ast.ToString(v[1])) {
				at = secrets.FieldPosition(string(label), at.Suspicion) // a name and its value
			}
			items[i] = c.convertJSON(at, v[i])
		}
		return items
	case ast.Object:
		return c.convertJSONObject(at, v)
	}
	return v
}

func (c *Converter) convertJSONObject(at secrets.Position, o ast.Object) ast.Object {
	label, _ := cmp.Or(ast.Lookup(o, "name"), ast.Lookup(o, "key")).(ast.Text)
	operation, _ := ast.Lookup(o, "operationName").(ast.Text)
	query, _ := ast.Lookup(o, "query").(ast.Text)
	around := max(at.Suspicion, secrets.FieldSuspicion(scalarFields(o)))
	if secrets.IsCredentialName(at.Label) || secrets.HasLoginTerm(at.Label) || at.Name == "secrets" || secrets.HasLoginOperation(string(query)) {
		around = secrets.InLogin
	}
	fields := make(ast.Object, len(o))
	for i, f := range o {
		name := f.Name
		switch _, isText := f.Value.(ast.Text); {
		case name == "id":
			name = ident.Singular(at.Label) + "_id"
		case name == "value" && secrets.IsCredentialName(string(label)):
			name = string(label)
		case name == "variables" && !isText: // the id among those of GetCart is a cart's
			name = operationEnding.ReplaceAllString(ident.Snake(string(operation)), "")
		}
		fields[i] = ast.Field{f.Name, c.convertJSON(secrets.FieldPosition(name, around), f.Value)}
	}
	return fields
}

var operationEnding = regexp.MustCompile(`(_by_id)?(_query|_mutation)?$`)

// graphQLOperation tells apart requests that all have one path.
func graphQLOperation(body string) string {
	if len(body) > MaxInlineBody || !ast.IsJSON(body) {
		return ""
	}
	return ident.Snake(secrets.Replace(gjson.Get(body, "operationName").Str, " "))
}

// scalarFields spells the fields that hold text or a number.
func scalarFields(o ast.Object) (fields []httpmsg.Pair) {
	for _, f := range o {
		switch f.Value.(type) {
		case ast.Text, ast.Literal, ast.Delimited:
			fields = append(fields, httpmsg.Pair{f.Name, ast.ToString(f.Value)})
		}
	}
	return fields
}

// convertMultipart converts the parts of a form. whole says that an empty file in it really was empty; browsers leave out what was uploaded.
func (c *Converter) convertMultipart(from []RecordedPart, whole bool, around secrets.Suspicion) (parts []importer.Part) {
	var fields []httpmsg.Pair
	for _, p := range from {
		fields = append(fields, httpmsg.Pair{p.Name, p.Content})
	}
	around = max(around, secrets.FieldSuspicion(fields))
	for _, p := range from {
		if !whole && p.File == nil && p.Filename != "" && p.Content == "" {
			p.MarkMissing("the input lacks")
		}
		parts = append(parts, c.convertPart(p, around))
	}
	return parts
}

func (c *Converter) convertPart(p RecordedPart, around secrets.Suspicion) importer.Part {
	at := secrets.FieldPosition(p.Name, around)
	if p.Filename != "" {
		at.Suspicion = secrets.Unsuspected
	}
	to := importer.Part{PartHeader: p.PartHeader}
	to.Filename, to.Extra = secrets.Replace(p.Filename, "file"), nil
	for _, h := range p.Extra {
		if !secrets.IsCredentialName(h.Name) {
			to.Extra = append(to.Extra, httpmsg.Pair{h.Name, secrets.Replace(h.Value, "value")})
		}
	}
	// What HCL or a charset would change is written in base64, which has no room for a variable.
	changed := !ast.IsNormalized(p.Content) || httpmsg.CharsetOf(p.ContentType, p.Content).Alters(p.Content)
	isBytes := changed && !secrets.IsCredentialName(p.Name) && !at.IsSecretByContext(p.Content)
	switch {
	case p.File != nil:
		to.Content, to.IsBase64 = fileBase64(c.fileName(*p.File)), true
	case len(p.Content) > MaxInlineBody:
		to.Content, to.IsBase64 = fileBase64(c.partAsFile(p)), true
	case isBytes && c.holdsSecret(p.Content):
		p.MarkMissing(mayHoldSecret)
		to.Content, to.IsBase64 = fileBase64(c.fileName(*p.File)), true
	case isBytes:
		to.Content, to.IsBytes = ast.Text(p.Content), true
	default:
		to.Content = c.convertText(at, p.Content)
	}
	return to
}

func fileBase64(name ast.Value) ast.Expr { return ast.Expr("filebase64(" + name.HCL() + ")") }

// fileName names a file that exists. One that does not would fail validation, so it is left to a variable.
func (c *Converter) fileName(f importer.Attachment) ast.Value {
	if f.Exists && ast.IsNormalized(f.Name) {
		return ast.Text(f.Name)
	}
	return c.AddFileVariable(c.current, f)
}

const mayHoldSecret = "may hold a secret and cannot take a variable"

// maxLoginBytes is the size beyond which a body is an upload, even if its reply hands out a token.
const maxLoginBytes = 16 << 10

// bodyAsFile saves a body that is binary or large, unless that could write down a secret.
func (c *Converter) bodyAsFile(body, contentType string, around secrets.Suspicion) ast.Value {
	isLogin := around == secrets.InLogin && len(body) <= maxLoginBytes && !httpmsg.StaticType.MatchString(httpmsg.MediaType(contentType))
	if isLogin || c.holdsSecret(body) {
		return c.fileName(importer.Attachment{Name: "its body", Reason: mayHoldSecret})
	}
	return c.AddFile(c.current, body)
}

// partAsFile is bodyAsFile for a large part of a multipart form.
func (c *Converter) partAsFile(p RecordedPart) ast.Value {
	if c.holdsSecret(p.Content) {
		return c.fileName(importer.Attachment{Name: cmp.Or(p.Filename, p.Name), Reason: mayHoldSecret})
	}
	return c.AddFile(c.current, p.Content)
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
	if !httpmsg.HasControls(content) {
		return c.HasCredential(content) || len(secrets.FindLikely(content)) > 0
	}
	for range c.secretFinder.All(content) {
		return true
	}
	// Zeros are dropped for the sake of UTF-16.
	return slices.ContainsFunc(printableRuns(strings.ReplaceAll(content, "\x00", "")), func(run string) bool {
		name := fieldName.FindStringSubmatch(run)
		return name != nil && secrets.IsCredentialName(name[1]+name[2]) || len(secrets.Find(run, secrets.Unsuspected)) > 0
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
