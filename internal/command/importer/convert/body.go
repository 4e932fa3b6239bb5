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

// MaxInlineBody is the size in bytes of the largest body that is written in HCL. A larger one goes to a file.
const MaxInlineBody = 256 << 10

// convertBody parses the body as far as possible, and replaces secrets by variables and response values by state.
func (c *Converter) convertBody(from Recorded) {
	r := c.current
	contentType := from.Headers.Get("Content-Type")
	for _, warning := range from.Warnings {
		c.Notef("action.%s %s.", r.Name, warning)
	}
	if from.Parts == nil && httpmsg.MediaType(contentType) == httpmsg.MultipartType {
		if parts, complete := DecodeMultipart(contentType, from.Body); complete {
			from.Parts = parts
		}
	}
	implied, suspicion := "", from.suspicion()
	switch {
	case from.BodyFile != nil:
		r.BodyFile = c.fileName(*from.BodyFile)
	case from.Parts != nil:
		r.Multipart = c.convertMultipart(from.Parts, from.SizeConfirmed, suspicion)
		implied = contentType
	case from.Body != "":
		implied = c.convertPlainBody(from.Body, contentType, suspicion)
	}
	if i := r.Headers.IndexFold("Content-Type"); i >= 0 && contentType == implied {
		r.Headers = slices.Delete(r.Headers, i, i+1)
	}
}

// convertPlainBody converts a body that is not multipart. It returns the Content-Type that the chosen argument (json or
// form) sends anyway. suspicion says how likely the request's values are to be secrets.
func (c *Converter) convertPlainBody(body, contentType string, suspicion secrets.Suspicion) (implied string) {
	r, charset := c.current, httpmsg.CharsetOf(contentType, body)
	content, isText := charset.Decode(body)
	fields, isForm := httpmsg.DecodeFields(body)
	switch {
	case len(body) > MaxInlineBody:
		r.BodyFile = c.bodyAsFile(body, contentType, suspicion)
	case isText && canRebuildJSON(content, charset):
		r.JSON = c.convertJSON(secrets.FieldPosition("", suspicion), ast.ParseJSON(content))
		return httpmsg.JSONType
	case isForm && httpmsg.MediaType(contentType) == httpmsg.FormType && !namesHoldSecret(fields):
		r.Form = c.convertFields(fields, max(suspicion, secrets.FieldSuspicion(fields)))
		return httpmsg.FormType
	case isText:
		r.Body = c.convertTextBody(content, suspicion)
	default:
		r.BodyFile = c.bodyAsFile(body, contentType, suspicion)
	}
	return ""
}

// canRebuildJSON reports whether s is JSON that survives parsing and encoding. It does not if an escape is a lone
// surrogate, or may be for a character that the charset lacks.
func canRebuildJSON(s string, in httpmsg.Charset) bool {
	if !ast.IsJSON(s) || in.NonUTF8 && strings.Contains(s, `\u`) || len(ast.LoneSurrogates(s)) > 0 {
		return false
	}
	return !mustStayText(ast.ParseJSON(s))
}

// convertTextBody converts a body that is only text. In a login request, a body with no fields is a single secret.
func (c *Converter) convertTextBody(body string, suspicion secrets.Suspicion) ast.Value {
	at := secrets.FieldPosition("", suspicion)
	structured := strings.ContainsAny(body, "=<{\n")
	if c.examples.IsSecret("", body) || !structured && at.IsSecretByContext(body) {
		return c.convertText(at, body)
	}
	return c.substituteInText(at, body)
}

// mustStayText reports whether v is nested too deeply to parse, or has a secret as a key.
func mustStayText(v ast.Value) bool {
	switch v := v.(type) {
	case ast.List:
		return slices.ContainsFunc(v, mustStayText)
	case ast.Object:
		return slices.ContainsFunc(v, func(f ast.Field) bool {
			return secrets.KnownFormat(f.Name) != "" || mustStayText(f.Value)
		})
	}
	_, raw := v.(ast.RawJSON)
	return raw
}

// convertJSON returns a copy of v with its values substituted. Each keeps its JSON type.
func (c *Converter) convertJSON(at secrets.Position, v ast.Value) ast.Value {
	switch v := v.(type) {
	case ast.Text:
		at.Kind = ast.StringKind
		return c.convertText(at, string(v))
	case ast.Literal:
		if ast.IsKeyword(string(v)) {
			return v
		}
		at.Kind = ast.NumberKind
		if changed, isExpr := c.substitute(at, string(v)).(ast.Expr); isExpr {
			return changed
		}
	case ast.List:
		items := make(ast.List, len(v))
		for i := range v {
			if i == 1 && credentialLabel(v) != "" {
				at = secrets.FieldPosition(credentialLabel(v), at.Suspicion)
			}
			items[i] = c.convertJSON(at, v[i])
		}
		return items
	case ast.Object:
		return c.convertJSONObject(at, v)
	}
	return v
}

// credentialLabel returns the name in a list of the form [name, value], if it is the name of a credential.
func credentialLabel(pair ast.List) string {
	name, _ := pair[0].(ast.Text)
	if len(pair) == 2 && secrets.IsCredentialName(string(name)) && !secrets.IsCredentialName(ast.ToString(pair[1])) {
		return string(name)
	}
	return ""
}

func (c *Converter) convertJSONObject(at secrets.Position, o ast.Object) ast.Object {
	label, _ := cmp.Or(ast.Lookup(o, "name"), ast.Lookup(o, "key")).(ast.Text)
	operation, _ := ast.Lookup(o, "operationName").(ast.Text)
	query, _ := ast.Lookup(o, "query").(ast.Text)
	suspicion := max(at.Suspicion, secrets.FieldSuspicion(scalarFields(o)))
	holdsSecrets := secrets.IsCredentialName(at.RawName) || at.SnakeName == "secrets"
	if holdsSecrets || secrets.HasLoginTerm(at.RawName) || secrets.HasLoginOperation(string(query)) {
		suspicion = secrets.InLogin
	}
	fields := make(ast.Object, len(o))
	for i, f := range o {
		name := f.Name
		switch _, isText := f.Value.(ast.Text); {
		case name == "id":
			name = ident.Singular(at.RawName) + "_id"
		case name == "value" && secrets.IsCredentialName(string(label)):
			name = string(label)
		case name == "variables" && !isText: // the variable id of GetCart is a cart's id
			name = operationEnding.ReplaceAllString(ident.Snake(string(operation)), "")
		}
		fields[i] = ast.Field{Name: f.Name, Value: c.convertJSON(secrets.FieldPosition(name, suspicion), f.Value)}
	}
	return fields
}

var operationEnding = regexp.MustCompile(`(_by_id)?(_query|_mutation)?$`)

// graphQLOperation returns the operation's name, which distinguishes requests that all have the same path.
func graphQLOperation(body string) string {
	if len(body) > MaxInlineBody || !ast.IsJSON(body) {
		return ""
	}
	return ident.Snake(secrets.Replace(gjson.Get(body, "operationName").Str, " "))
}

// scalarFields returns the fields that hold text or a number, as strings.
func scalarFields(o ast.Object) (fields httpmsg.Pairs) {
	for _, f := range o {
		switch f.Value.(type) {
		case ast.Text, ast.Literal, ast.Delimited:
			fields.Add(f.Name, ast.ToString(f.Value))
		}
	}
	return fields
}

// convertMultipart converts the parts of a form. Browsers omit the content of uploads, so an empty file counts as
// missing unless the body's size is confirmed.
func (c *Converter) convertMultipart(from []RecordedPart, sizeConfirmed bool,
	suspicion secrets.Suspicion) (parts []importer.Part) {
	var fields httpmsg.Pairs
	for _, p := range from {
		fields.Add(p.Name, p.Content)
	}
	suspicion = max(suspicion, secrets.FieldSuspicion(fields))
	for _, p := range from {
		if !sizeConfirmed && p.File == nil && p.Filename != "" && p.Content == "" {
			p.MarkMissing("the input lacks")
		}
		parts = append(parts, c.convertPart(p, suspicion))
	}
	return parts
}

func (c *Converter) convertPart(p RecordedPart, suspicion secrets.Suspicion) importer.Part {
	at := secrets.FieldPosition(p.Name, suspicion)
	if p.Filename != "" {
		at.Suspicion = secrets.Unsuspected
	}
	to := importer.Part{PartHeader: p.PartHeader}
	to.Filename = secrets.Replace(p.Filename, "file")
	to.Extra = nil
	for _, h := range p.Extra {
		if !secrets.IsCredentialName(h.Name) {
			to.Extra.Add(h.Name, secrets.Replace(h.Value, "value"))
		}
	}
	// Content that HCL or a charset would alter is written in base64, which cannot contain a variable.
	changed := !ast.IsNormalized(p.Content) || httpmsg.CharsetOf(p.ContentType, p.Content).Alters(p.Content)
	isBytes := changed && !secrets.IsCredentialName(p.Name) && !at.IsSecretByContext(p.Content)
	switch {
	case p.File != nil:
		to.Content, to.IsBase64 = fileBase64(c.fileName(*p.File)), true
	case len(p.Content) > MaxInlineBody, isBytes && c.holdsSecret(p.Content):
		to.Content, to.IsBase64 = fileBase64(c.saveAsFile(cmp.Or(p.Filename, p.Name), p.Content)), true
	case isBytes:
		to.Content, to.IsBytes = ast.Text(p.Content), true
	default:
		to.Content = c.convertText(at, p.Content)
	}
	return to
}

func fileBase64(name ast.Value) ast.Expr { return ast.Expr("filebase64(" + name.HCL() + ")") }

// fileName returns the name of a file that exists. A missing file would fail validation, so it gets a variable.
func (c *Converter) fileName(f importer.Attachment) ast.Value {
	if f.Exists && ast.IsNormalized(f.Name) {
		return ast.Text(f.Name)
	}
	return c.AddFileVariable(c.current, f)
}

const reasonMayHoldSecret = "may hold a secret and cannot take a variable"

// maxLoginBytes is the size above which a body counts as an upload, even if its response has a token.
const maxLoginBytes = 16 << 10

// bodyAsFile is saveAsFile for a binary or large body. The body of a login request is never saved.
func (c *Converter) bodyAsFile(body, contentType string, suspicion secrets.Suspicion) ast.Value {
	isUpload := len(body) > maxLoginBytes || httpmsg.StaticType.MatchString(httpmsg.MediaType(contentType))
	if suspicion == secrets.InLogin && !isUpload {
		return c.fileName(importer.Attachment{Name: "its body", Reason: reasonMayHoldSecret})
	}
	return c.saveAsFile("its body", body)
}

// saveAsFile returns the name of a file with this content. The user must supply a file that may hold a secret.
func (c *Converter) saveAsFile(what, content string) ast.Value {
	if c.holdsSecret(content) {
		return c.fileName(importer.Attachment{Name: what, Reason: reasonMayHoldSecret})
	}
	return c.AddFile(c.current, content)
}

// holdsSecret searches content that is kept as bytes, where no variable could replace a secret.
func (c *Converter) holdsSecret(content string) bool {
	if c.scanOnly {
		return false
	}
	if unpacked, err := gzip.NewReader(strings.NewReader(content)); err == nil {
		const maxBytes = 16 << 20
		start, _ := io.ReadAll(io.LimitReader(unpacked, maxBytes)) // on an error, search what was decompressed
		content = string(start)
	}
	if !httpmsg.HasControlChars(content) {
		return c.HasCredential(content) || len(secrets.FindLikely(content)) > 0
	}
	for range c.secretFinder.All(content) {
		return true
	}
	// Dropping zero bytes makes UTF-16 text readable.
	return slices.ContainsFunc(printableRuns(strings.ReplaceAll(content, "\x00", "")), func(text string) bool {
		name := fieldName.FindStringSubmatch(text)
		return name != nil && secrets.IsCredentialName(name[1]+name[2]) ||
			len(secrets.Find(text, secrets.Unsuspected)) > 0
	})
}

// fieldName captures a name that is separate from its value, as in MessagePack or in the header of a part.
var fieldName = regexp.MustCompile(`^([a-z]{3,}(?:[_-][a-z]+|[A-Z][a-z]+){0,3})$|; name="([^"]+)"$`)

// printableRuns returns the stretches of ASCII text in binary content, except those short enough to occur by chance.
func printableRuns(content string) (texts []string) {
	const minLength = 8
	for text := range strings.FieldsFuncSeq(content, func(r rune) bool { return r < ' ' || r > '~' }) {
		if len(text) >= minLength {
			texts = append(texts, text)
		}
	}
	return texts
}
