# Model-written sentence frames, with $1 and $2 as slots, and filler that says nothing of any attribute.
request: "{please |}{draw|generate|show me|make} $1; {a photo|portrait|headshot|close-up} of $1; I {want|need} $1"
reveal: it is $1
ending: $1.; $1.; $1, {please|thanks}; $1!
link: "{and|also|but} $1"
has_thing: "{with|with|who has} $1"
has_worn: "{wearing|with|in|who wears} $1"
lacks_thing: "{without|with no|who does not have} $1"
lacks_worn: "{without|not wearing|with no|who doesn't wear} $1"
insist: "{has|must have|add|don't forget the} $1"
refuse: "{no|no|not|definitely no|leave out the|don't add} $1"
neither: no $1 {or|and no} $2; neither $1 nor $2; without $1 or $2
neither_worn: not wearing $1 or $2
contrast: not $1 but $2; $2{,|} not $1; $2 {instead of|rather than} $1
field_yes: "$1; $1; $1; $1: yes"
field_no: "no $1; no $1; $1: {no|none}"
separator: ",_; ,_; _/_"
form: "$1; $1; $1; {tags|features}: $1"
scene: "{yesterday|last night} I {saw|met} $1 {at the station|in the park}; the witness described $1"
afterthought: "{oh and|one more thing,|most of all,} $1"
filler_hair: with {long|short|messy} hair
filler_mod: in a {black|white|brown|gray} {coat|shirt|jacket}; with {blue|brown|green} eyes; looking at the camera
filler_clause: "{white|black|gray} background; {soft|studio} light; no watermark; fairly tall"
filler_field: "{height: 175|realistic|high detail}"
filler_story: it was {raining|getting dark}; I {did not catch the name|was in a hurry}; carrying a {black|brown} bag
