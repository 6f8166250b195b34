# Model-written nouns for a person. lexicon.py describes the format.
anyone: {noun: person; person; face; teacher; doctor; stranger; customer; singer; neighbour}
M: {noun: man; man; guy; male; gentleman; dude; businessman; fellow; bloke; husband}
F: {noun: woman; woman; lady; female; actress; businesswoman; wife; waitress; bride}
Y: {noun: young person; teenager; kid; student; child; young adult}
O: {noun: old person; elderly person; senior; retiree; middle-aged person}
M Y: {noun: boy; young man; young guy; teenage boy; lad; schoolboy}
F Y: {noun: girl; young woman; young lady; teenage girl; schoolgirl; college girl}
M O: {noun: old man; elderly man; middle-aged man; grandpa; grandfather; older gentleman}
F O: {noun: old woman; elderly lady; middle-aged woman; grandma; grandmother; older woman; granny}
