"""The JavaScript that runs in Node. As Python text, it is stored with each run's sources.

Each script gets the folder of the pokemon-showdown package, and ends when its input closes.
"""

SIMULATOR = r"""
const root = process.argv[1] + '/dist/sim';
const {Battle, Dex, Teams, TeamValidator} = require(root);
const {extractChannelMessages} = require(root + '/battle');
const live = new Map();
const untimed = lines => lines.filter(line => !line.startsWith('|t:|'));

// What each player has not heard yet.
function news(game, act) {
  game.heard = [[], []];
  try {
    act();
    game.battle.sendUpdates();
  } catch (error) {
    console.error(`A battle is a tie, because the simulator failed in it: ${error.stack}`);
    return ['|tie', '|tie'];
  }
  return game.heard.map(lines => untimed(lines).join('\n'));
}

const methods = {
  facts: () => ({
    names: Object.fromEntries(['species', 'items', 'abilities', 'moves'].map(
      kind => [kind, Object.keys(Dex.data[kind === 'species' ? 'Pokedex' :
        kind[0].toUpperCase() + kind.slice(1)]).sort()])),
    formats: Dex.formats.all().map(format => format.id),
  }),
  format(id) {
    const format = Dex.formats.get(id);
    return {
      kind: format.gameType, mod: format.mod, random: !!format.team,
      team_size: Dex.formats.getRuleTable(format).maxTeamSize,
    };
  },
  validate([id, text]) {
    const team = Teams.import(text);
    if (!team?.length) return {problems: ['It holds no Pokémon.']};
    const problems = TeamValidator.get(id).validateTeam(team);
    return problems ? {problems} : {packed: Teams.pack(team), size: team.length};
  },
  start([id, options]) {
    const game = {};
    const send = (kind, data) => {
      if (kind === 'update') {
        const channels = extractChannelMessages(data.join('\n'), [1, 2]);
        game.heard.forEach((lines, seat) => lines.push(...channels[seat + 1]));
      } else if (kind === 'sideupdate') {
        game.heard[data[1] - 1].push(data.slice(3));
      }
    };
    live.set(id, game);
    return news(game, () => { game.battle = new Battle({...options, send}); });
  },
  choose([id, ...choices]) {
    const game = live.get(id);
    return news(game, () => choices.forEach(
      (choice, seat) => choice && game.battle.choose(`p${seat + 1}`, choice)));
  },
  record(id) {
    const {inputLog, log} = live.get(id).battle;
    return {inputLog, log: untimed(extractChannelMessages(log.join('\n'), [-1])[-1])};
  },
};

require('readline').createInterface({input: process.stdin}).on('line', line => {
  const [method, items, dropped] = JSON.parse(line);
  dropped.forEach(id => live.delete(id));
  process.stdout.write(JSON.stringify(items.map(methods[method])) + '\n');
}).on('close', () => process.exit());
process.stdout.on('error', () => process.exit());
"""
"""Answers each line `[method, items, battles to drop]` with a line of results."""

SERVER = r"""
const root = process.argv[1] + '/dist/server';
global.rollbookConfig = {
  bindaddress: '127.0.0.1', port: 0, subprocesses: 0,
  backdoor: false, consoleips: [], repl: false, watchconfig: false, crashguard: false,
  noNetRequests: true, loginserver: '', nofswriting: true, loguserstats: 0,
  noguestsecurity: true, noipchecks: true, nothrottle: true, reportbattles: false,
};
const say = console.log;
console.log = () => {};
require(root + '/config-loader');
// To name its version it would run `git add -A`, in any repository that holds the cache.
require(root + '/monitor').Monitor.version = async () => '';
const {Server} = require('http'), {listen} = Server.prototype;
const port = new Promise(resolve => {
  Server.prototype.listen = function (...given) {
    return listen.apply(this.once('listening', () => resolve(this.address().port)), given);
  };
});
process.stdin.on('close', () => process.exit()).resume();
require(root).readyPromise.then(() => port).then(say);
"""
"""Starts a server on loopback that stores nothing and calls nowhere, and prints its port."""

SERVER_CONFIG = "module.exports = global.rollbookConfig;\n"
