# Model-written English wordings. lexicon.py describes the format.
M: {tag: "male; {sex|gender}: male"}
F: {tag: "female; {sex|gender}: female"}
Y: {clause: "young; youthful; {about |}{16|18|20|22|25} years old; early twenties; not old", tag: "age {17|19|21|24}"}
O: {clause: "old; elderly; middle-aged; {about |}{50|55|60|70|80} years old; not young", tag: "age {48|56|63|75}"}
smile: {mod: "smiling; grinning; laughing; beaming; with a {big|warm|slight} smile", clause: "happy; cheerful"}
-smile: {mod: "not smiling; frowning; with a {serious|neutral|stern} expression", clause: "no smile; serious; unsmiling"}
open: {mod: "with {mouth open|parted lips|an open mouth}", clause: "mouth {slightly |}open; showing teeth"}
-open: {mod: "with a closed mouth", clause: "{mouth|lips} {closed|shut}"}
fat: {clause: "chubby; fat; plump; overweight; heavyset", mod: "with a {chubby|fat|pudgy} face"}
-fat: {clause: "thin; slim; skinny; lean; not {fat|chubby}"}
chin: {thing: "double chin"}
pale: {thing: "{pale|fair|porcelain|very white} skin; pale complexion", clause: "pale"}
-pale: {mod: "with {dark|tanned} skin"}
rosy: {thing: "{rosy|red|flushed} cheeks"}
oval: {thing: "oval face"}
cheekbones: {thing: "{high|prominent} cheekbones"}
narrow: {thing: "{narrow|small|squinting} eyes"}
-narrow: {mod: "with {big|wide|large} eyes"}
bags: {thing: "eye bags; bags under the eyes"}
bushy: {thing: "{bushy|thick|heavy} {eyebrows|brows}"}
arched: {thing: "arched {eyebrows|brows}"}
bignose: {thing: "{big|large|wide} nose"}
pointy: {thing: "{pointy|pointed|sharp} nose"}
lips: {thing: "{full|big|thick} lips"}
-lips: {mod: "with thin lips"}
black: {thing: "black hair; black hair; {long|short|jet} black hair", clause: "black-haired; hair is black"}
blond: {thing: "blond hair; {blonde|golden} hair; {long|short} blonde hair", clause: "blond{e|}"}
brown: {thing: "brown hair; brown hair; {long|chestnut} brown hair", clause: "brunette; brown-haired"}
gray: {thing: "{gray|grey|white|silver} hair", clause: "{gray|grey|white}-haired"}
straight: {thing: "straight hair; straight hair; {long|sleek} straight hair"}
wavy: {thing: "{wavy|curly} hair; curls"}
bald: {clause: "bald; {completely|totally} bald; no hair", mod: "with a {bald|shaved} head"}
-bald: {clause: "not bald", mod: "with a full head of hair"}
receding: {thing: "{receding|high} hairline", clause: "thinning hair"}
bangs: {thing: "bangs; bangs; fringe"}
beard: {thing: "beard; facial hair; {full|thick} beard", clause: "bearded"}
-beard if -mustache -goatee: {clause: "clean{-| }shaven; beardless; no beard"}
sideburns: {thing: "{long |}sideburns"}
mustache: {thing: "mustache; moustache"}
goatee beard: {thing: "goatee", mod: "with a goatee"}
-goatee: {clause: "no goatee"}
stubble: {thing: "stubble; five o'clock shadow"}
glasses: {worn: "glasses; glasses; {eyeglasses|spectacles|sunglasses|black-rimmed glasses}", clause: "bespectacled"}
hat: {worn: "hat; hat; {cap|baseball cap|beanie|fedora|cowboy hat}", mod: "wearing a {hat|cap}"}
makeup: {worn: "{heavy|full|thick|dramatic} makeup"}
-makeup: {clause: "no makeup; bare-faced; light makeup"}
lipstick: {worn: "lipstick; lipstick; {red|pink} lipstick"}
earrings: {worn: "earrings; earrings; {gold|pearl} earrings"}
necklace: {worn: "necklace; necklace; {gold|pearl} necklace"}
tie: {worn: "tie; necktie", mod: "in a suit and tie"}
