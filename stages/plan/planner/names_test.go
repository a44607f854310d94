package planner

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/limits"
)

func TestNamesAreLowerSnakeCase(t *testing.T) {
	for path, want := range map[string]string{
		"updatedAt": "updated_at", "HTMLUrl": "html_url", "Ship To": "ship_to", "+1": "plus_1", "-1": "minus_1", "2fa": "_2fa",
		"userIDs": "user_ids", "ID": "id", "address1": "address1", "utf8Text": "utf8_text", "S3Bucket": "s3_bucket", "2FA": "_2fa",
		"_links": "_links", "Name__c": "name__c", "@odata.type": "odata_type", "content-type": "content_type", "Total (€)": "total",
		"ÄrgerLevel": "ärger_level", "Cafe\u0301": "café", "имяФамилия": "имя_фамилия", "नाम": "नाम", "%": "field",
		"\u2764\ufe0f likes": "likes",
		"reactions|+1":       "reactions__plus_1", "avatarUrls|16x16": "avatar_urls__16x16",
	} {
		if got := claimFor(strings.Split(path, "|")).want; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestLongNamesAreCutApart(t *testing.T) {
	long := strings.Repeat("é", limits.IdentifierBytes)
	claims, names := []claim{claimFor([]string{long + "a"}), claimFor([]string{long + "b"})}, make([]string, 2)
	claims[0].name, claims[1].name = &names[0], &names[1]
	settle(claims)
	if names[0] == names[1] || len(names[0]) > limits.IdentifierBytes || !utf8.ValidString(names[0]) {
		t.Errorf("got %q", names)
	}
}
